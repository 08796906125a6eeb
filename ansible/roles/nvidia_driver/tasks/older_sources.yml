---
# NVIDIA's instructions once had people add its repository by hand. Beside cuda-keyring's entry, one with
# another key or with none stops apt with a conflict over Signed-By.
- name: Find apt's lists that name NVIDIA's repository without cuda-keyring's key
  ansible.builtin.find:
    paths: [/etc/apt, /etc/apt/sources.list.d]
    patterns: "*.list"
    contains: "{{ nvidia_driver_older_entry }}"
  register: nvidia_driver_older_lists

- name: Turn those entries into comments
  ansible.builtin.replace:
    path: "{{ item }}"
    regexp: "{{ nvidia_driver_older_entry }}"
    replace: '# cuda-keyring replaces this: \g<0>'
  loop: "{{ nvidia_driver_older_lists.files | map(attribute='path') }}"
