package cli

import (
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func TestDoctor(t *testing.T) {
	sh, server := online(t)
	sh.ok("issuing pause")
	got := sh.run("doctor")
	equal(t, got.code, exitUnsound)
	contains(t, got.stdout,
		"ok       etcd          etcd takes 1 MiB of its quota of 8192 MiB",
		"FAILURE  shards        no shard answers for 24 partitions, whose names cannot be loaded [PARTITIONS_UNHELD]\n",
		"WARNING  certificates  issuing is paused, so nothing is ordered or renewed by ACME [ISSUING_PAUSED]\n"+
			"                       Run `shingle issuing resume`.\n")
	equal(t, decode(t, sh.run("doctor -o json").stdout, new(shinglev1.Checkup)).GetLevel(), shinglev1.Finding_FAILURE)
	equal(t, sh.as("acme").run("doctor").code, exitDenied)

	for alarm, want := range map[etcdserverpb.AlarmType]string{etcdserverpb.AlarmType_NOSPACE: "out of space", etcdserverpb.AlarmType_CORRUPT: "alarm:CORRUPT"} {
		set := func(action etcdserverpb.AlarmRequest_AlarmAction) {
			request := &etcdserverpb.AlarmRequest{Action: action, MemberID: 1, Alarm: alarm}
			if _, err := etcdserverpb.NewMaintenanceClient(server.Store.Etcd.ActiveConnection()).Alarm(t.Context(), request); err != nil {
				t.Fatal(err)
			}
		}
		set(etcdserverpb.AlarmRequest_ACTIVATE)
		contains(t, sh.run("doctor").stdout, want, "[ETCD_ALARM]")
		set(etcdserverpb.AlarmRequest_DEACTIVATE)
	}
}
