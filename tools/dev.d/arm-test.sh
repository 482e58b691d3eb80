# [SUITE...] [-DOCTEST_OPTION...]: cross-builds for aarch64, and runs the core C++ suites under qemu
suites=() failed=()
# qemu has a thread of its own in each process, so no standby may fork. It also tells a script that
# the interpreter was started, so that the observer takes the script for a program that it cannot see.
options=('--source-file-exclude=*standby*' '--test-case-exclude=what a process tree*')
for word; do
  if [[ $word == -* ]]; then options+=("$word"); else suites+=("$word"); fi
done
((${#suites[@]})) || suites=(base cache templates action conformance)
build aarch64 stoker_cli stoker-nvcc stoker-c++ stoker-bisheng "${suites[@]/#/test_}"

# on_arm COMMAND...: runs it in the arm64 root, so that the shells and compilers which it starts are
# emulated too. qemu is registered in a user namespace only, which needs Linux 6.7.
on_arm() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --map-root-user --mount bash -ec '
    root=$(readlink -f .deps/aarch64)
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    sed "s|:/usr/libexec[^:]*:|:$root/usr/bin/qemu-aarch64-static:|" "$root/usr/lib/binfmt.d/qemu-aarch64.conf" \
      >/proc/sys/fs/binfmt_misc/register
    mount -t tmpfs none "$root/tmp"
    for directory in /dev /proc /sys "$PWD"; do mount --mkdir --rbind "$directory" "$root$directory"; done
    exec unshare --root "$root" --wd "$PWD" /usr/bin/env -i PATH=/usr/bin:/bin HOME=/tmp "$@"' - "$@"
}

for suite in "${suites[@]}"; do
  say "$suite"
  # 77 means that some of its tests were skipped.
  on_arm "build-aarch64/tests/bin/test_$suite" "${options[@]}" || (($? == 77)) || failed+=("$suite")
done
((${#failed[@]} == 0)) || fail "failed: ${failed[*]}"
