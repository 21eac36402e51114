# For kube-scheduler, when Tutti is its extender. docs/extender.md is the guide.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  # With --config, kube-scheduler ignores its --kubeconfig. This is kubeadm's path.
  kubeconfig: /etc/kubernetes/scheduler.conf
# Otherwise a cluster of over 100 nodes offers only a sample, which may lack the planned node. If no gang has a topology
# rule or a tight fit, leave it out: members then move to offered nodes, and a large cluster is several times faster.
percentageOfNodesToScore: 100
# Never set `ignorable`: kube-scheduler would itself bind the pods that Tutti lets go.
extenders:
  - urlPrefix: &url https://CLUSTER_IP:10270/extender
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    weight: 5
    # Node names, in place of whole Nodes.
    nodeCacheCapable: true
    enableHTTPS: true
    tlsConfig: &tls
      serverName: tutti-extender
      caFile: /etc/kubernetes/tutti/ca.crt
      certFile: /etc/kubernetes/tutti/tls.crt
      keyFile: /etc/kubernetes/tutti/tls.key
  # A bind waits for the rest of its gang, so it has an entry with a longer timeout.
  - urlPrefix: *url
    bindVerb: bind
    httpTimeout: 15m
    enableHTTPS: true
    tlsConfig: *tls
