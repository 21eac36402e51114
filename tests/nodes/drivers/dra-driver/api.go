package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"

	dra "k8s.io/kubelet/pkg/apis/dra/v1"
)

// apiServer stands in for client-go, which takes minutes to build.
type apiServer struct {
	url, token string
	client     http.Client
}

type allocation struct {
	Devices struct {
		Results []struct{ Request, Driver, Pool, Device string }
		Config  []struct {
			Requests []string
			Opaque   struct {
				Driver     string
				Parameters map[string]any
			}
		}
	}
}

// connect relies on the testbed's kubeconfig being JSON, with the administrator first.
func connect(kubeconfig string) (*apiServer, error) {
	var config struct {
		Clusters []struct {
			Cluster struct {
				Server    string
				Authority string `json:"certificate-authority"`
			}
		}
		Users []struct{ User struct{ Token string } }
	}
	text, err := os.ReadFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	cluster := config.Clusters[0].Cluster
	authority, err := os.ReadFile(cluster.Authority)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	return &apiServer{url: cluster.Server, token: config.Users[0].User.Token, client: client}, nil
}

func (api *apiServer) allocationOf(ctx context.Context, claim *dra.Claim) (*allocation, error) {
	url := fmt.Sprintf("%s/apis/resource.k8s.io/v1/namespaces/%s/resourceclaims/%s", api.url, claim.Namespace, claim.Name)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+api.token)
	response, err := api.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	var stored struct {
		Metadata struct{ UID string }
		Status   struct{ Allocation *allocation }
	}
	if err := json.NewDecoder(response.Body).Decode(&stored); err != nil {
		return nil, err
	}
	if stored.Metadata.UID != claim.UID || stored.Status.Allocation == nil {
		return nil, fmt.Errorf("claim %s is not allocated", claim.UID)
	}
	return stored.Status.Allocation, nil
}
