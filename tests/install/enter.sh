#!/bin/bash
# usage: enter.sh FOLDER COMMAND...
#
# Makes FOLDER the root and becomes COMMAND. It must be the first process of new mount and PID
# namespaces. The kernel's settings are read-only there and its devices absent, since COMMAND may be
# systemd.
set -euo pipefail
(($$ == 1)) || exit 2

mount --bind "$1" "$1"
cd "$1"
shift
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount --bind -o ro /sys sys
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev
mkdir -m 1777 dev/shm dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
pivot_root . mnt
hash -r
umount --lazy /mnt

exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-syslog,-audit_control,-audit_read \
    env -i container=postern HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
    PATH=/usr/lib/ccache:/usr/local/bin:/usr/sbin:/usr/bin "$@"
