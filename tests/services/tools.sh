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

need_python() {
    [ -e "$python" ] || python3 -m venv "$tools/venv"
    "$python" -m pip install --quiet --no-compile --disable-pip-version-check -r tests/services/requirements.txt "$@"
}

need_azurite() {
    once azurite npm install --silent --no-audit --no-fund --prefix "$tools/node" azurite
}

need_java() {
    command -v java >/dev/null && return
    once java micromamba create -y -q -p "$tools/java" -c conda-forge openjdk=17
    export JAVA_HOME=$tools/java/lib/jvm
}
