package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	dra "k8s.io/kubelet/pkg/apis/dra/v1"
)

const cdiKind = driverName + "/card"

type driver struct {
	dra.UnimplementedDRAPluginServer
	api  *apiServer
	lock sync.Mutex
	// The UID of the prepared claim that has each POOL/NAME. A kubelet does not check that there is only one.
	holders map[string]string
}

func (d *driver) NodePrepareResources(ctx context.Context, request *dra.NodePrepareResourcesRequest) (*dra.NodePrepareResourcesResponse, error) {
	d.lock.Lock()
	defer d.lock.Unlock()
	answers := map[string]*dra.NodePrepareResourceResponse{}
	for _, claim := range request.Claims {
		devices, err := d.prepare(ctx, claim)
		answer := &dra.NodePrepareResourceResponse{Devices: devices}
		if err != nil {
			answer.Error = err.Error()
		}
		log.Printf("prepare %s: %v", claim.Name, answer)
		answers[claim.UID] = answer
	}
	return &dra.NodePrepareResourcesResponse{Claims: answers}, nil
}

func (d *driver) NodeUnprepareResources(_ context.Context, request *dra.NodeUnprepareResourcesRequest) (*dra.NodeUnprepareResourcesResponse, error) {
	d.lock.Lock()
	defer d.lock.Unlock()
	answers := map[string]*dra.NodeUnprepareResourceResponse{}
	for _, claim := range request.Claims {
		if err := os.Remove(cdiFile(claim)); err != nil && !os.IsNotExist(err) {
			return nil, err
		}
		maps.DeleteFunc(d.holders, func(_, holder string) bool { return holder == claim.UID })
		log.Printf("unprepare %s", claim.Name)
		answers[claim.UID] = &dra.NodeUnprepareResourceResponse{}
	}
	return &dra.NodeUnprepareResourcesResponse{Claims: answers}, nil
}

// prepare takes all the claim's devices or none. A kubelet may ask again for a claim that is prepared.
func (d *driver) prepare(ctx context.Context, claim *dra.Claim) ([]*dra.Device, error) {
	allocation, err := d.api.allocationOf(ctx, claim)
	if err != nil {
		return nil, err
	}
	var devices []*dra.Device
	var cdiDevices []any
	taken := map[string]string{}
	for _, result := range allocation.Devices.Results {
		if result.Driver != driverName {
			continue
		}
		id := result.Pool + "/" + result.Device
		if holder, isHeld := d.holders[id]; isHeld && holder != claim.UID {
			return nil, fmt.Errorf("%s is already prepared for claim %s", id, holder)
		}
		taken[id] = claim.UID

		cdiName := claim.UID + "-" + result.Device
		env := append(allocation.parameters(result.Request), variable("device-"+result.Device, id))
		cdiDevices = append(cdiDevices, map[string]any{"name": cdiName, "containerEdits": map[string]any{"env": env}})
		devices = append(devices, &dra.Device{
			RequestNames: []string{result.Request},
			PoolName:     result.Pool,
			DeviceName:   result.Device,
			CDIDeviceIDs: []string{cdiKind + "=" + cdiName},
		})
	}
	spec, err := json.Marshal(map[string]any{"cdiVersion": "0.5.0", "kind": cdiKind, "devices": cdiDevices})
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(cdiFile(claim), spec, 0o644); err != nil {
		return nil, err
	}
	maps.Copy(d.holders, taken)
	return devices, nil
}

// parameters lets later entries win, so a claim overrides its class only if the scheduler wrote them in that order.
func (a *allocation) parameters(request string) (env []string) {
	merged := map[string]any{}
	for _, config := range a.Devices.Config {
		if config.Opaque.Driver == driverName && (len(config.Requests) == 0 || slices.Contains(config.Requests, request)) {
			maps.Copy(merged, config.Opaque.Parameters)
		}
	}
	for key, value := range merged {
		env = append(env, variable(key, value))
	}
	return env
}

func variable(name string, value any) string {
	return fmt.Sprintf("DRA_%s=%v", strings.ToUpper(strings.ReplaceAll(name, "-", "_")), value)
}

func cdiFile(claim *dra.Claim) string {
	return "/run/cdi/" + claim.UID + ".json"
}
