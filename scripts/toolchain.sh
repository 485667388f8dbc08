# Sourced by the other scripts, from the repository's root.

PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
if ! command -v cargo >/dev/null; then
  echo "qoscast is built with Rust 1.95 or later; install it from https://rustup.rs" >&2
  exit 1
fi

# Makes and enters .venv, with the packages that the arguments name.
python_with() {
  [ -x .venv/bin/pip ] || python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check "$@"
  PATH="$PWD/.venv/bin:$PATH"
}

# Builds every crate once, so that the tests, the command and the Python package share the work.
build_all() {
  export PYO3_BUILD_EXTENSION_MODULE=1
  cargo build --release --locked --workspace --all-targets
  local built="${CARGO_TARGET_DIR:-$PWD/target}/release" library=libqoscast_python.so
  [ "$(uname)" = Darwin ] && library=libqoscast_python.dylib
  install "$built/$library" python/qoscast/_native.abi3.so
  export QOSCAST_BINARY="$built/qoscast" PYTHONPATH="$PWD/python"
}
