// A DRA driver for imaginary devices, which the tests publish themselves. Its argument is the testbed's kubeconfig.
// A container gets DRA_DEVICE_NAME=POOL/NAME for each device, and DRA_KEY=VALUE for each opaque parameter.
package main

import (
	"context"
	"log"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	dra "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const (
	driverName = "cards.example.com"
	// A kubelet looks here whenever it starts, so the driver need not notice restarts.
	socket = "/var/lib/kubelet/plugins_registry/cards.sock"
)

type registrar struct {
	registration.UnimplementedRegistrationServer
}

func (registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	versions := []string{dra.DRAPluginService}
	return &registration.PluginInfo{Type: registration.DRAPlugin, Name: driverName, Endpoint: socket, SupportedVersions: versions}, nil
}

func (registrar) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	log.Print("registration: ", status)
	return &registration.RegistrationStatusResponse{}, nil
}

func serve(kubeconfig string) error {
	api, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(socket), 0o750); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, registrar{})
	dra.RegisterDRAPluginServer(server, &driver{api: api, holders: map[string]string{}})
	return server.Serve(listener)
}

func main() {
	log.Fatal(serve(os.Args[1]))
}
