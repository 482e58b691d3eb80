# Finds or installs what the commands need. All but Debian's packages goes into .deps/.

deps=$PWD/.deps
libraries=(libfmt-dev nlohmann-json3-dev libsqlite3-dev libxxhash-dev libzstd-dev libhiredis-dev
  libsodium-dev libcurl4-openssl-dev libcli11-dev doctest-dev)

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf 'tools/dev: %s\n' "$*" >&2
  exit 1
}

# need_packages PACKAGE...
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian. Make sure that you have the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  say "Installing missing Debian packages: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One broken source fails the update, though the others may serve all that is needed.
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the package lists as they are"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

need_build_packages() { need_packages g++ cmake ninja-build pkgconf "${libraries[@]}"; }

# want_clang PACKAGE...: as need_packages, but all except the checker can do without them.
want_clang() {
  need_packages "$@" ||
    say "Going on without 'stoker check' and its tests. Debian 12 has Clang 22 in bookworm-security."
}

pip() { "$deps/venv/bin/python" -m pip --quiet --disable-pip-version-check "$@" >&2; }

need_venv() {
  "$deps/venv/bin/python" -c 'import pip' 2>/dev/null && return
  need_packages python3 python3-venv ca-certificates
  say "Making a private Python environment in .deps/venv"
  # The pinned packages suit the system's Python, whichever comes first in PATH.
  PATH=/usr/bin:$PATH python3 -m venv --clear "$deps/venv"
}

venv_version() { "$deps/venv/bin/python" -c 'import sys; print("%d.%d" % sys.version_info[:2])'; }

# need_python NAME [ENVIRONMENT]: the packages of tools/requirements/NAME.txt, by default in
# .deps/venv.
need_python() {
  local wanted=tools/requirements/$1.txt directory=${2-$deps/venv}
  need_venv
  cmp -s "$wanted" "$directory/installed-$1.txt" && return
  say "Installing missing Python packages: $(grep -v '^#' "$wanted" | xargs)"
  pip --python "$directory/bin/python" install --requirement "$wanted"
  cp "$wanted" "$directory/installed-$1.txt"
}

# need_wheels NAME [PIP_OPTION...]: the wheels of tools/requirements/NAME.txt, without their
# dependencies, unpacked in .deps/NAME.
need_wheels() {
  local wanted=tools/requirements/$1.txt directory=$deps/$1
  shift
  cmp -s "$wanted" "$directory/installed.txt" && return
  need_venv
  say "Unpacking into ${directory#"$PWD/"}: $(grep -v '^#' "$wanted" | xargs)"
  rm -rf "$directory"
  pip install --no-deps --no-compile --only-binary :all: --target "$directory" "$@" --requirement "$wanted"
  cp "$wanted" "$directory/installed.txt"
}

# Prints the first nvcc that is new enough for the tests, which compile for sm_100f.
installed_nvcc() {
  local nvcc
  for nvcc in "${CUDA_HOME-}/bin/nvcc" "${CUDA_PATH-}/bin/nvcc" "$(command -v nvcc)" /usr/local/cuda/bin/nvcc; do
    [[ $("$nvcc" --version 2>/dev/null) =~ release\ ([0-9]+)\.([0-9]+) ]] || continue
    if ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 1209)); then
      readlink -f "$nvcc"
      return
    fi
  done
  return 1
}

# Exports CUDA_HOME, and puts its nvcc first in PATH.
need_nvcc() {
  local nvcc
  if [[ ${STOKER_DEV_NVCC-} == wheels ]] || ! nvcc=$(installed_nvcc); then
    say "Using NVIDIA's nvcc wheels. To use them in this shell too: eval \"\$(tools/dev env)\""
    need_wheels cuda
    nvcc=$deps/cuda/nvidia/cu13/bin/nvcc
  fi
  export CUDA_HOME=${nvcc%/*/*} PATH=${nvcc%/*}:$PATH
}

# Exports STOKER_DEEPGEMM_INCLUDE, the directory of DeepGEMM's and CUTLASS's headers.
need_deepgemm() {
  [[ ${STOKER_DEEPGEMM_INCLUDE-} ]] && return
  # Only the headers are used, so one platform's wheel serves all.
  need_wheels deepgemm --platform manylinux2014_x86_64
  export STOKER_DEEPGEMM_INCLUDE=$deps/deepgemm/deep_gemm/include
}

# Only files are read from these, so one platform's wheels serve all.
need_ascend_wheels() {
  need_wheels ascend --python-version 3.11 --platform manylinux2014_x86_64 \
    --platform manylinux_2_28_x86_64 --platform manylinux_2_34_x86_64
}

# need_torch [VERSION]: makes .deps/torch/bin/python, or .deps/torch-VERSION/bin/python: .deps/venv's
# version of Python, with PyTorch and what the tests import.
# shellcheck disable=SC2120 # Other files pass the version.
need_torch() {
  local directory=$deps/torch${1:+-$1} wanted=tools/requirements/test.txt version=${1-2.13.0} python
  cmp -s "$wanted" "$directory/installed-$version.txt" && return
  need_venv
  rm -rf "$directory"
  python=$(venv_version)
  say "Installing PyTorch $version in ${directory#"$PWD/"}"
  if ! { command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix "$directory" \
    --channel conda-forge "python=$python" "pytorch=$version=cpu_generic*" pip >&2; }; then
    say "micromamba is missing, or has no such build. PyPI's brings gigabytes of CUDA libraries."
    rm -rf "$directory"
    "$deps/venv/bin/python" -m venv "$directory"
    "$directory/bin/python" -m pip --quiet install --no-compile "torch==$version" >&2
  fi
  "$directory/bin/python" -m pip --quiet install --requirement "$wanted" >&2
  cp "$wanted" "$directory/installed-$version.txt"
}

# need_other_python VERSION NAME: makes .deps/pythonVERSION-NAME, with the packages of
# tools/requirements/NAME.txt. Debian 12 has only Python 3.11, which is too old for the stable ABI.
need_other_python() {
  local directory=$deps/python$1-$2 wanted=tools/requirements/$2.txt
  cmp -s "$wanted" "$directory/installed.txt" && return
  command -v micromamba >/dev/null || fail "Python $1 comes from conda-forge; install micromamba"
  say "Installing Python $1 in .deps/python$1-$2, with: $(grep -v '^#' "$wanted" | xargs)"
  rm -rf "$directory"
  micromamba create --quiet --yes --prefix "$directory" --channel conda-forge "python=$1" pip >&2
  "$directory/bin/python" -m pip --quiet install --requirement "$wanted" >&2
  cp "$wanted" "$directory/installed.txt"
}

# Makes .deps/aarch64, a Debian 12 root for arm64 with the build's libraries, a native g++ and
# qemu. It is only unpacked, so this machine gains neither an architecture nor an emulator.
need_aarch64_root() {
  local directory=$deps/aarch64
  local wanted="${libraries[*]} g++ bash dash coreutils findutils grep sed util-linux base-files python3 perl-base"
  [[ $(cat "$directory/installed.txt" 2>/dev/null) != "$wanted" ]] || return 0
  need_packages mmdebstrap
  say "Unpacking into .deps/aarch64: $wanted"
  rm -rf "$directory"
  mmdebstrap --quiet --mode chrootless --variant extract --architectures arm64 --include "$wanted" \
    bookworm "$directory" >&2
  ln -s g++ "$directory/usr/bin/c++"
  (cd "$directory" && apt-get -qq download qemu-user-static &&
    dpkg-deb --fsys-tarfile qemu-user-static_*.deb |
    tar -x ./usr/bin/qemu-aarch64-static ./usr/lib/binfmt.d/qemu-aarch64.conf && rm qemu-user-static_*.deb) >&2
  echo "$wanted" >"$directory/installed.txt"
}

need_deepjit() {
  need_packages libdw-dev
  need_wheels deepjit
}

# DeepJIT's headers, and ccache and sccache in PATH. Debian 12's sccache is too old for nvcc -cubin.
need_peers() {
  local directory=$deps/peers wanted=tools/requirements/peers.txt
  need_deepjit
  if ! cmp -s "$wanted" "$directory/installed.txt"; then
    command -v micromamba >/dev/null ||
      fail "the peers benchmark gets ccache and sccache from conda-forge; install micromamba"
    say "Installing in .deps/peers: $(grep -v '^#' "$wanted" | xargs)"
    rm -rf "$directory"
    micromamba create --quiet --yes --prefix "$directory" --channel conda-forge --file "$wanted" >&2
    cp "$wanted" "$directory/installed.txt"
  fi
  export PATH=$directory/bin:$PATH
}

# The unmodified JITs of tests/engines/, and the PyTorch that they import.
need_engines() {
  need_deepgemm
  need_torch
  need_wheels engines
  need_wheels tilelang
  need_wheels triton
  need_wheels vllm
}

# need_whole_engine NAME: makes .deps/serve-NAME, a whole engine with the packages of
# tools/requirements/serve-NAME.txt. Each takes about 9 GB, much of it shared through hard links.
need_whole_engine() {
  local directory=$deps/serve-$1 wanted=tools/requirements/serve-$1.txt
  cmp -s "$wanted" "$directory/installed.txt" && return
  command -v micromamba >/dev/null || fail "the engines' Python comes from conda-forge; install micromamba"
  need_wheels uv
  say "Installing the whole of $1 in .deps/serve-$1"
  # It has to load the build's Python module. vLLM needs a newer libstdc++ than Debian 12's.
  [[ -x $directory/bin/python ]] ||
    micromamba create --quiet --yes --prefix "$directory" --channel conda-forge "python=$(venv_version)" libstdcxx >&2
  "$deps/uv/bin/uv" pip sync --quiet --system-certs --cache-dir "$deps/uv-cache" --link-mode hardlink \
    --python "$directory/bin/python" "$wanted" >&2
  cp "$wanted" "$directory/installed.txt"
}

# An OCI registry and an S3 server in .deps/servers/bin, and the tools that the tests of shipping
# hold Stoker against.
need_servers() {
  local directory=$deps/servers wanted=tools/requirements/servers.txt
  need_packages skopeo openssl
  need_wheels manifests
  cmp -s "$wanted" "$directory/installed.txt" && return
  say "Installing in .deps/servers: docker-registry $(grep -v '^#' "$wanted" | xargs)"
  rm -rf "$directory"
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$directory" --channel conda-forge --file "$wanted" >&2
  else
    say "Going on without the tests of S3, whose server comes from conda-forge through micromamba."
    mkdir -p "$directory/bin"
  fi
  # Installing Debian's package would add a system service, so it is only unpacked.
  (cd "$directory" && apt-get -qq download docker-registry && dpkg-deb -x docker-registry_*.deb debian &&
    rm docker-registry_*.deb && ln -s ../debian/usr/bin/docker-registry bin/) >&2
  [[ ! -x $directory/bin/weed ]] || cp "$wanted" "$directory/installed.txt"
}
