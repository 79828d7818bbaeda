#!/usr/bin/env bash
# Boots Debian's stock cloud kernel under QEMU, with no root and no network, and tries the testbed on it as an ordinary
# user. Needs Debian's qemu-system-x86, busybox-static and cpio.
#
#   scripts/stock-kernel.sh PATH-TO-RACKEM [KERNEL.deb]
#
# Without a kernel's package, apt fetches the current one. The guest's clock counts instructions, so its times do not
# depend on how fast or busy this machine is.
set -euo pipefail

if [[ $# -lt 1 || $# -gt 2 ]]; then
    echo "usage: $0 PATH-TO-RACKEM [KERNEL.deb]" >&2
    exit 2
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [[ $# -eq 2 ]]; then
    cp "$2" "$work/kernel.deb"
else
    package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
    (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
fi
dpkg-deb --extract "$work"/*.deb "$work/kernel"

root=$work/root
mkdir -p "$root"/{bin,sbin,dev,etc,proc,sys,tmp}
cp "$(command -v busybox)" "$root/bin/busybox"
cp "$1" "$root/bin/rackem"
cp "$(dirname "$0")/stock-kernel-guest.sh" "$root/init"
ldd "$1" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory="$root"
modules=$(find "$work/kernel" -type d -path '*/lib/modules/*' -prune)
mkdir -p "$root/lib/modules/${modules##*/}"
(cd "$modules" && find . -regextype egrep -regex '.*/(veth|sch_htb|cls_u32|cls_bpf|tcp_dctcp|tcp_bbr)\.ko.*' \
    -exec cp --parents --target-directory="$root/lib/modules/${modules##*/}" {} +)
(cd "$root" && find . | cpio --quiet --create --format=newc --owner=0:0) > "$work/initramfs"

timeout 900 qemu-system-x86_64 -accel tcg -icount shift=0,sleep=off -nic none -m 1024 -no-reboot \
    -display none -monitor none -serial stdio -kernel "$work"/kernel/boot/vmlinuz-* -initrd "$work/initramfs" \
    -append 'console=ttyS0 quiet panic=-1' < /dev/null | tee "$work/console"
grep --quiet '^Every check holds' "$work/console"
