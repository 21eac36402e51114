// A device plugin with eight imaginary GPUs. Like a real one, it registers again after its kubelet has restarted.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const (
	gpus     = 8
	endpoint = "gpus.sock"
	socket   = api.DevicePluginPath + endpoint
	// Longer than a kubelet takes to report its node, so that each restart shows a node without GPUs.
	startupTime = 3 * time.Second
)

type plugin struct {
	api.UnimplementedDevicePluginServer
}

func (plugin) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{}, nil
}

func (plugin) ListAndWatch(_ *api.Empty, stream api.DevicePlugin_ListAndWatchServer) error {
	list := &api.ListAndWatchResponse{}
	for index := range gpus {
		list.Devices = append(list.Devices, &api.Device{ID: fmt.Sprint("gpu-", index), Health: api.Healthy})
	}
	if err := stream.Send(list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (plugin) Allocate(_ context.Context, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	response := &api.AllocateResponse{}
	for range request.ContainerRequests {
		response.ContainerResponses = append(response.ContainerResponses, &api.ContainerAllocateResponse{})
	}
	return response, nil
}

// serve returns when a kubelet that starts has removed the socket.
func serve() error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	defer server.Stop()
	api.RegisterDevicePluginServer(server, plugin{})
	go server.Serve(listener)

	kubelet, err := grpc.NewClient("unix://"+api.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer kubelet.Close()
	request := &api.RegisterRequest{Version: api.Version, Endpoint: endpoint, ResourceName: "nvidia.com/gpu"}
	_, err = api.NewRegistrationClient(kubelet).Register(context.Background(), request)
	for err == nil {
		time.Sleep(100 * time.Millisecond)
		_, err = os.Stat(socket)
	}
	return err
}

func main() {
	for {
		time.Sleep(startupTime)
		log.Print(serve())
	}
}
