---
- name: Install the driver with apt
  when: ansible_facts.os_family == "Debian"
  block:
    - name: Set aside older entries for NVIDIA's apt repository
      ansible.builtin.import_tasks: older_sources.yml

    - name: Add NVIDIA's apt repository and its key
      ansible.builtin.apt:
        deb: "{{ nvidia_driver_repository }}/cuda-keyring_1.1-1_all.deb"
      register: nvidia_driver_keyring

    - name: Install the driver's apt packages
      ansible.builtin.apt:
        name: "{{ nvidia_driver_apt_packages }}"
        update_cache: true
        cache_valid_time: "{{ 0 if nvidia_driver_keyring is changed else 86400 }}"
      notify: Load the new driver

- name: Install the driver with dnf
  when: ansible_facts.os_family == "RedHat"
  block:
    - name: Add NVIDIA's dnf repository
      ansible.builtin.get_url:
        url: "{{ nvidia_driver_repository }}/cuda-{{ nvidia_driver_platform | dirname }}.repo"
        dest: /etc/yum.repos.d/cuda.repo
        mode: "0644"

    - name: Install the driver's dnf packages
      ansible.builtin.dnf:
        name: "{{ nvidia_driver_dnf_packages }}"
      notify: Load the new driver

- name: Keep the driver loaded between programs, so that nvidia-smi answers at once
  ansible.builtin.systemd_service:
    name: nvidia-persistenced
    enabled: true
  when: not ansible_check_mode
