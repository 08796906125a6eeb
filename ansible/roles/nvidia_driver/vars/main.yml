---
nvidia_driver_address: "{{ nvidia_driver_repository | regex_replace('^https?://|/+$', '') | regex_escape }}"
nvidia_driver_older_entry: >-
  ^[ \t]*deb(-src)?[ \t](?!.*signed-by=/usr/share/keyrings/cuda-archive-keyring\.gpg).*://{{
  nvidia_driver_address }}/*[ \t].*
