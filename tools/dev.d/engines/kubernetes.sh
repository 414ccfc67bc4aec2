# shellcheck shell=bash
# A Kubernetes cluster of one node: etcd, the API server, the scheduler, the kubelet and containerd.
# Besides the common variables, COMMAND gets these:
#
#   SANDBOXD_TEST_KUBECTL   kubectl. kube-controller-manager is beside it.
#   SANDBOXD_TEST_HELM      helm.
#   SANDBOXD_TEST_CLUSTER   A folder with ca.crt; ctr, for the node's containerd; admin.yaml, a
#                           kubeconfig that may do anything; and daemon.yaml, daemon.token, daemon.crt
#                           and daemon.key, of a user who may do only what docs/kubernetes.md lists.

readonly KUBERNETES_SOURCE=$ROOT/integration_tests/engines/kubernetes
readonly KUBERNETES_NODE=10.200.0.1
readonly KUBERNETES_SERVER=https://$KUBERNETES_NODE:6443
# Each of its own cases has a namespace to itself, and mostly waits for the kubelet.
# shellcheck disable=SC2034 # test-engines.sh reads it.
readonly OWN_TEST_SHARDS=4

# Runs a program in the background, with its output in a log of its name.
kubernetes_start() {
  {
    "$@" </dev/null &>"$cluster/logs/$1.log" || true
    tail -n 40 "$cluster/logs/$1.log" >&2
    say "$1 has stopped"
  } &
}

# Runs the command that follows until it succeeds. $1 says what that means.
kubernetes_await() {
  local deadline=$((SECONDS + 300))
  until "${@:2}" &>"$cluster/logs/await.log"; do
    if ((SECONDS > deadline)); then
      tail -n 15 "$cluster"/logs/*.log >&2
      say "gave up waiting until $1"
      return 1
    fi
    sleep 0.5
  done
}

kubernetes_admin() { kubectl --kubeconfig "$cluster/admin.yaml" --cache-dir "$cluster/cache" "$@"; }

# Writes $1.key and $1.crt for the subject $2. Further options of `openssl req` follow.
kubernetes_certify() {
  "$openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj "$2" \
    -keyout "$1.key" -out "$1.crt" "${@:3}" 2>>logs/openssl.log
}

kubernetes_make_credentials() {
  local user
  local -a signed=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
  kubernetes_certify ca /CN=ca
  kubernetes_certify accounts /CN=accounts
  kubernetes_certify server /CN=server "${signed[@]}" \
    -addext "subjectAltName=IP:$KUBERNETES_NODE,IP:10.202.0.1,DNS:kubernetes.test"
  kubernetes_certify daemon /CN=daemon "${signed[@]}"
  for user in admin daemon; do
    "$openssl" rand -hex 16 >"$user.token"
    cat >"$user.yaml" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: $user, namespace: sandboxes}}]
clusters: [{name: test, cluster: {server: "$KUBERNETES_SERVER", certificate-authority: ca.crt}}]
users: [{name: $user, user: {token: "$(<"$user.token")"}}]
END
  done
  printf '%s,admin,admin,system:masters\n%s,daemon,daemon\n' "$(<admin.token)" "$(<daemon.token)" >tokens.csv
}

# There is no controller manager, so nothing would lift the taint of a new node.
kubernetes_start_control_plane() {
  kubernetes_start etcd --data-dir /run/etcd --logger zap
  kubernetes_start kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --advertise-address "$KUBERNETES_NODE" --service-cluster-ip-range 10.202.0.0/24 \
    --tls-cert-file server.crt --tls-private-key-file server.key --client-ca-file ca.crt \
    --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-account-key-file accounts.crt --service-account-signing-key-file accounts.key \
    --service-account-issuer "$KUBERNETES_SERVER" --kubelet-preferred-address-types InternalIP \
    --disable-admission-plugins TaintNodesByCondition
}

# The kubelet sets sysctls that are the whole machine's, and both it and containerd have fixed
# folders in /var.
kubernetes_shield_machine() {
  local path value
  for path in /proc/sys/{fs,kernel,vm} /sys/{kernel,module}; do mount --bind -o ro "$path" "$path"; done
  while read -r path value; do
    echo "$value" >"sysctl.${path##*/}"
    mount --bind "sysctl.${path##*/}" "/proc/sys/$path"
  done <<<$'vm/overcommit_memory 1\nkernel/panic 10\nkernel/panic_on_oops 1'
  for path in lib log; do
    mkdir -p "var/$path"/{upper,work}
    mount -t overlay -o "lowerdir=/var/$path,upperdir=var/$path/upper,workdir=var/$path/work" var "/var/$path"
  done
}

kubernetes_start_containerd() {
  mkdir -p cni/{bin,conf}
  ln -s "$debian"/usr/lib/cni/{host-local,loopback,ptp} "$KUBERNETES_SOURCE/network_policy.py" cni/bin
  sed "s|@CLUSTER@|$cluster|" "$KUBERNETES_SOURCE/network.json" >cni/conf/test.conflist
  sed "s|@CLUSTER@|$cluster|" "$KUBERNETES_SOURCE/containerd.toml" >containerd.toml
  printf '#!/bin/sh\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$debian/usr/lib/x86_64-linux-gnu" "$debian/usr/sbin/nft" >nft
  printf '#!/bin/sh\nexec %q --address /run/containerd/test.sock --namespace k8s.io "$@"\n' "$debian/usr/bin/ctr" >ctr
  chmod +x nft ctr
  ./nft --file "$KUBERNETES_SOURCE/network_policy.nft"
  ./nft --file "$KUBERNETES_SOURCE/api_service.nft"
  kubernetes_start containerd --config containerd.toml
}

# Writes the archive $1.tar of an image that has only the program $2, as /bin/$3. $4 is its command.
kubernetes_pack_program() {
  install -D "$2" "$1/root/bin/$3"
  tar --create --file "$1/layer.tar" --directory "$1/root" bin
  printf '{"architecture":"amd64","os":"linux","config":{"Cmd":%s},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$4" "$(sha256sum <"$1/layer.tar" | cut -c1-64)" >"$1/config.json"
  printf '[{"Config":"config.json","RepoTags":["sandboxd.test/%s:latest"],"Layers":["layer.tar"]}]' "$1" >"$1/manifest.json"
  tar --create --file "$1.tar" --directory "$1" manifest.json config.json layer.tar
}

kubernetes_import_images() {
  local archive
  "${SANDBOXD_TEST_DAEMON:-$ROOT/bazel-bin/daemon/sandboxd}" --write-guest "$cluster/sandboxd-guest"
  kubernetes_pack_program guest sandboxd-guest sandboxd-guest '[]'
  kubernetes_pack_program pause "$(command -v busybox)" sleep '["/bin/sleep","86400"]'
  kubernetes_await "containerd answers" ./ctr version
  for archive in guest.tar pause.tar "$image"; do
    ./ctr images import "$archive" >/dev/null
  done
}

kubernetes_start_node() {
  kubernetes_await "the API server is ready" kubernetes_admin get --raw /readyz
  kubernetes_start kube-scheduler --kubeconfig admin.yaml --leader-elect=false --secure-port 0
  kubernetes_start kubelet --kubeconfig admin.yaml --config "$KUBERNETES_SOURCE/kubelet.yaml" \
    --root-dir "$cluster/kubelet" --cert-dir "$cluster/kubelet/pki" \
    --hostname-override node --node-ip "$KUBERNETES_NODE"
  kubernetes_admin create --filename "$KUBERNETES_SOURCE/cluster.yaml" >/dev/null
  kubernetes_await "the node is ready" kubernetes_admin wait --for condition=Ready node/node
}

kubernetes_run() {
  local PATH=$tools/bin:$debian/usr/bin:$debian/usr/sbin:$PATH
  # No proxy can be reached from here.
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  busybox ip address add "$KUBERNETES_NODE/32" dev lo
  mkdir "$cluster/logs"
  (
    cd "$cluster" || exit
    kubernetes_shield_machine
    kubernetes_make_credentials
    kubernetes_start_control_plane
    kubernetes_start_containerd
    kubernetes_import_images
    kubernetes_start_node
  )
  cat >"$cluster/sandboxd.toml" <<END
[backends.kubernetes]
kubeconfig = "$cluster/daemon.yaml"
image = "$TEST_IMAGE"
guest_image = "sandboxd.test/guest:latest"
reserve_percent = 5
END
  SANDBOXD_TEST_BACKEND=kubernetes SANDBOXD_TEST_CONFIG=$cluster/sandboxd.toml \
    SANDBOXD_TEST_KUBECTL=$tools/bin/kubectl SANDBOXD_TEST_HELM=$helm \
    SANDBOXD_TEST_CLUSTER=$cluster "$@"
}

with_kubernetes() (
  tools=$(environment kubernetes) &&
    helm=$(environment helm)/bin/helm &&
    openssl=$(environment build)/bin/openssl &&
    debian=$(debian_programs containerd runc containernetworking-plugins nftables) &&
    image=$(test_image_archive) &&
    cluster=$(mktemp -d) || exit
  trap 'rm -rf "$cluster"' EXIT
  in_own_namespaces kubernetes_run "$@"
)
