# shellcheck shell=bash
# A virtual machine with Debian's cloud kernel and cgroup v2 only. It is emulated and has no network,
# so it needs neither root nor KVM. Its programs are copies of this machine's Debian packages.

readonly VM_CACHE=$CACHE/vm
readonly VM_SOURCE=$ROOT/integration_tests/vm
readonly VM_KERNEL_PACKAGE=linux-image-cloud-amd64
readonly VM_PACKAGES=(
  bash coreutils dash diffutils e2fsprogs findutils gcc git grep gzip hostname libc-bin libc6-dev
  mawk mount ncurses-base procps python3 sed tar uidmap util-linux
)

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>&1) == installed* ]]; }

vm_check_host() {
  if ! command -v dpkg-query >/dev/null; then
    say "the virtual machine is made from Debian's packages, so this needs Debian"
    return 1
  fi
  local package
  local -a missing=()
  for package in "${VM_PACKAGES[@]}"; do is_installed "$package" || missing+=("$package"); done
  command -v busybox >/dev/null || missing+=(busybox-static)
  command -v qemu-system-x86_64 >/dev/null || missing+=(qemu-system-x86)
  [[ ${#missing[@]} -gt 0 ]] || return 0
  say "the virtual machine needs: apt-get install --no-install-recommends ${missing[*]}"
  return 1
}

# Unpacks the kernel and the modules that the tests need into folder $1. Nothing is installed.
vm_fetch_kernel() {
  local package
  package=$(apt-cache depends "$VM_KERNEL_PACKAGE" | awk '$1 == "Depends:" { print $2; exit }')
  if [[ -z $package ]]; then
    say "apt does not know $VM_KERNEL_PACKAGE; run apt-get update, on Debian 12"
    return 1
  fi
  say "downloading $package (once)"
  mkdir -p "$1/package" &&
    (cd "$1/package" && apt-get download -qq "$package" && dpkg-deb --extract ./*.deb .) &&
    mv "$1"/package/boot/vmlinuz-* "$1/vmlinuz" &&
    find "$1/package" \( -name 'loop.ko*' -o -name 'overlay.ko*' \) -exec mv -t "$1" {} + &&
    rm -r "$1/package"
}

# Prints the given packages and the installed ones that they depend on, each with its version.
vm_package_closure() {
  dpkg-query --show --showformat='${binary:Package}\t${Version}\t${Pre-Depends},${Depends}\n' |
    awk -F '\t' -v wanted="$*" '
      function add(name,    count, i, parts) {
        sub(/^ */, "", name)
        sub(/[ :].*/, "", name)
        if (!(name in needs) || seen[name]++) return
        print shown[name]
        count = split(needs[name], parts, /[,|]/)
        for (i = 1; i <= count; i++) add(parts[i])
      }
      { name = $1; sub(/:amd64$/, "", name); shown[name] = $1 " " $2; needs[name] = $3 }
      END { count = split(wanted, roots, " "); for (i = 1; i <= count; i++) add(roots[i]) }' | sort
}

# Prints the paths that the root file system takes from this machine, for the packages given. None
# is a file of /etc, so nothing private gets in.
vm_root_paths() {
  {
    dpkg-query --listfiles "$@" | sed -E 's#^/(bin|sbin|lib|lib64)(/|$)#/usr&#' | grep '^/usr/'
    find /usr/bin /etc/alternatives -type l \( -lname '/etc/alternatives/*' -o -path '/etc/*' \)
    find /usr/lib/python3* -name __pycache__ -not -path '*-packages/*' -exec find {} \;
    echo /usr/bin/node
  } | grep -vE '^/usr/share/(doc|info|locale|man)/' | sort -u
}

# Makes an ext4 image $1 of size $2 from folder $3, whose files become root's.
vm_make_image() {
  local -a as_root=()
  [[ $EUID -eq 0 ]] || as_root=(unshare --map-root-user)
  truncate --size "$2" "$1" &&
    "${as_root[@]}" /sbin/mke2fs -q -t ext4 -O ^has_journal -m 0 -d "$3" "$1"
}

# Makes the folder $1 bootable: its first process hands over to that of the payload.
vm_add_init() {
  printf '#!/bin/sh\nmount -t devtmpfs dev /dev\nmount /dev/nvme0n2 /payload\nexec /payload/init\n' \
    >"$1/init" && chmod +x "$1/init" && mkdir "$1/payload"
}

# Makes the root file system $1 from the packages that follow.
vm_make_root() (
  local tree=$1.tree name
  say "making the virtual machine's root file system (once)"
  umask 022
  rm -rf "$tree"
  mkdir -p "$tree"/{dev,etc,proc,root,run,sys,tmp,var/tmp} || exit
  chmod 1777 "$tree"/{tmp,var/tmp}
  vm_root_paths "${@:2}" |
    tar --create --no-recursion --ignore-failed-read --warning=none --files-from - 2>/dev/null |
    tar --extract --preserve-permissions --no-same-owner --directory "$tree" || exit
  for name in bin lib lib64 sbin; do ln -s "usr/$name" "$tree/$name"; done
  install "$(command -v busybox)" "$tree/usr/bin/busybox" || exit
  echo 'root:x:0:0::/root:/bin/bash' >"$tree/etc/passwd"
  echo 'root:x:0:' >"$tree/etc/group"
  echo '127.0.0.1 localhost' >"$tree/etc/hosts"
  touch "$tree"/etc/{subuid,subgid,login.defs}
  ln -s /proc/self/mounts "$tree/etc/mtab"
  vm_add_init "$tree" || exit
  vm_make_image "$1" 16G "$tree" && rm -r "$tree"
)

# Prints the path of the root file system, which is made again when a package or this file changes.
vm_root_image() {
  local -a packages=("${VM_PACKAGES[@]}")
  local closure image
  is_installed nodejs && packages+=(nodejs)
  closure=$(vm_package_closure "${packages[@]}") || return
  image=$VM_CACHE/root-$(cat - "$VM_SOURCE/machine.sh" <<<"$closure" | sha256sum | cut -c1-12).img
  mapfile -t packages < <(cut -d ' ' -f 1 <<<"$closure")
  cached "$image" vm_make_root "${packages[@]}" || return
  touch "$image"
  find "$VM_CACHE" -name 'root-*.img' -mtime +7 -delete
  echo "$image"
}

# Boots the machine with a copy of folder $1 at /payload, and runs /payload/job there as root for at
# most $2 seconds. What the job put in /payload/results comes back in $1/results. Fails unless the
# job ran to its end and succeeded.
vm_run() {
  local root_image
  root_image=$(vm_root_image) && cp "$VM_SOURCE/init" "$1" && vm_boot "$1" "$2" "$root_image"
}

# As vm_run, with the root file system $3, for a payload that has its own `init`.
vm_boot() {
  local payload=$1 root_image=$3 kernel=$VM_CACHE/$VM_KERNEL_PACKAGE
  cached "$kernel" vm_fetch_kernel || return
  cp "$kernel"/*.ko* "$payload" &&
    chmod -R a+rX "$payload" &&
    vm_make_image "$payload.img" 4G "$payload" || return
  # This kernel has NVMe and ext4 built in, so it needs no initramfs.
  timeout --foreground "$2" qemu-system-x86_64 -accel tcg -nic none -nodefaults -no-reboot \
    -display none -serial stdio -cpu Nehalem -smp "$(($(nproc) < 4 ? $(nproc) : 4))" -m 4G \
    -kernel "$kernel/vmlinuz" \
    -append "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 loglevel=1 panic=-1 \
      cgroup_no_v1=all mitigations=off init_on_alloc=0" \
    -drive "id=root,if=none,format=raw,snapshot=on,file=${root_image//,/,,}" \
    -drive "id=payload,if=none,format=raw,cache=unsafe,file=${payload//,/,,}.img" \
    -device nvme,serial=disks -device nvme-ns,drive=root -device nvme-ns,drive=payload </dev/null
  (cd "$payload" && /sbin/debugfs -R 'rdump results .' "$payload.img" &>/dev/null)
  if [[ ! -e $payload/results/status ]]; then
    say "the virtual machine crashed, or did not finish within $2 seconds"
    return 1
  fi
  return "$(<"$payload/results/status")"
}
