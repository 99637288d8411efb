# Sourced by the scripts here, from the repository's root. Outside programs are installed once, under .tools/ or under
# the folder that TEST_TOOLS names.
tools=${TEST_TOOLS:-$PWD/.tools}
python=$tools/venv/bin/python
mkdir -p "$tools"
export PATH="$PATH:$tools/conda/bin:$tools/node/node_modules/.bin"
export LEVELSET_BINARY=${LEVELSET_BINARY:-$(realpath -m "${CARGO_TARGET_DIR:-target}/debug/levelset")}

# once NAME COMMAND...: runs the command, unless it has succeeded before in these very words.
once() {
    local stamp=$tools/$1.installed
    [ "$(cat "$stamp" 2>/dev/null)" = "${*:2}" ] || { "${@:2}" && echo "${*:2}" >"$stamp"; }
}

need_servers() {
    once conda micromamba create -y -q -p "$tools/conda" -c conda-forge \
        seaweedfs kubernetes-helm kubernetes-server kubernetes-client etcd docker-compose openssl curl
}

need_python_with() {
    [ -e "$python" ] || python3 -m venv "$tools/venv"
    "$python" -m pip install --quiet --no-compile --disable-pip-version-check -r "$@"
}

need_python() {
    need_python_with tests/services/requirements.txt "$@"
}

# Makes `import levelset` work. With --tests, Cargo picks the features of `cargo test`, and so builds no dependency again.
need_package() {
    cargo build --quiet --workspace --lib --tests
    local built=${CARGO_TARGET_DIR:-$PWD/target}/debug ending=so
    [ "$(uname)" != Darwin ] || ending=dylib
    rm -rf "$tools/package"
    mkdir "$tools/package"
    cp -R python/levelset "$tools/package"
    ln -s "$(cd "$built" && pwd)/lib_internal.$ending" "$tools/package/levelset/_internal.abi3.so"
    export PYTHONPATH=$tools/package
}

need_azurite() {
    once azurite npm install --silent --no-audit --no-fund --prefix "$tools/node" azurite
}

need_java() {
    command -v java >/dev/null && return
    once java micromamba create -y -q -p "$tools/java" -c conda-forge openjdk=17
    export JAVA_HOME=$tools/java/lib/jvm
}
