apiVersion: v2
name: tutti
description: A gang scheduler for Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
# For the webhook's match conditions, and the sleep before a pod stops.
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, gang, gpu, batch]
