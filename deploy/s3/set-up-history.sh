#!/bin/sh
# After set-up-minio.sh, makes the users of the shared history: farm-history writes, and farm-pages only reads.
# MC_HOST_minio is MinIO's URL, with its root login. It is safe to run again.
set -eu
here=$(dirname "$0")

add_user() {
    mc admin policy create minio "$1" "$here/$2"
    printf '%s\n%s\n' "$1" "$3" | mc admin user add minio
    mc admin policy attach minio "$1" --user "$1"
}

add_user farm-history history-policy.json "$HISTORY_S3_SECRET"
add_user farm-pages history-read-policy.json "$PAGES_S3_SECRET"
