# shellcheck shell=bash
# What the `agents` suite needs: the agents' real CLIs, and a network that they cannot leave.

readonly AGENT_PACKAGES=$ROOT/tools/environments/npm/agents

# Installs the locked CLIs in the folder $1, with links to them and to ripgrep in its `bin`.
install_agent_clis() (
  say "installing the agents' CLIs (once)"
  mkdir -p "$1/bin" && cd "$1" && cp "$AGENT_PACKAGES"/package{,-lock}.json . &&
    quiet_npm ci --prefer-offline || exit
  # In place of OpenCode's install script, which would run it. This build suits every processor.
  ln -s ../node_modules/opencode-linux-x64-baseline/bin/opencode ../node_modules/.bin/{codex,gemini} bin
  ln -sr node_modules/@openai/codex-linux-x64/vendor/*/codex-path/rg bin
  rm -r node_modules/opencode-linux-x64 && chmod -R a+rX .
)

# Runs a command beside a Docker engine, in namespaces that have only a loopback. Without root it
# just runs it, and the tests of the real CLIs skip themselves.
with_agent_clis() (
  [[ $EUID -eq 0 ]] || exec "$@"
  # shellcheck source=tools/dev.d/engines/common.sh
  source "$ROOT/tools/dev.d/engines/common.sh"
  # shellcheck source=tools/dev.d/engines/docker.sh
  source "$ROOT/tools/dev.d/engines/docker.sh"
  SANDBOXD_TEST_AGENTS=$CACHE/agents-$(short_hash <"$AGENT_PACKAGES/package-lock.json")
  cached "$SANDBOXD_TEST_AGENTS" install_agent_clis && SANDBOXD_TEST_NODE=$(environment clients) || exit
  export SANDBOXD_TEST_AGENTS SANDBOXD_TEST_NODE
  with_docker "$@"
)
