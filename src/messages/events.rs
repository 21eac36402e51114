//! Every Event that the scheduler raises on a gang: its numbers, its reason and its words.

use std::time::Duration;

use super::{InFlavors, PodsRemedy, Quantity, Reason, or_nothing, pods};
use crate::model::{EvictionCause, Name, QueueKey, Time, count_of, format_duration as duration, format_time as time};

messages! {
    Event -> &'static str {
        Admitted { queue: QueueKey, count: u32, due: u32, kind: &'static str }: "Admitted" =>
            "Admitted by {queue}. Room and quota are held for {}, and the {kind} is resumed.",
            if count < due { format!("{count} of its {due} pods") } else { pods(*count) };
        ResumedToConfirm { kind: &'static str }: "Resumed" =>
            "It needs to preempt, and only its real pods can show what it needs and may have. \
             So the {kind} is resumed first, and its pods wait for the room.";
        ResumedToAsk { kind: &'static str, flavors: InFlavors }: "Resumed" =>
            "It lacks nodes{flavors}. The {kind} is resumed so that an autoscaler sees its pods, which start only together.";
        StoppedAsking { kind: &'static str }: "Suspended" =>
            "It no longer asks for nodes, so the {kind} is suspended again. It keeps its place in its queue.";
        CapacityRevoked { request: Name }: "CapacityRevoked" =>
            "The nodes of ProvisioningRequest {request} are being taken away, so the gang is stopped.";
        HoldExpired { count: u64, limit: Duration, remedy: PodsRemedy }: "HoldExpired" =>
            "Room was held for {}, which could not be placed in {}, and is given up. {remedy}",
            pods(*count), duration(*limit);
        SplitByResourceQuota { reason: Reason }: "Suspended" =>
            "It has only some of its pods, and they use up a ResourceQuota. \
             It is suspended until it can make them all. {reason}";
        NodeNotReady { node: Name, count: u32 }: "NodeNotReady" =>
            "Node {node} is not ready, and has {} of the gang. \
             Unless it recovers, they are deleted, and their replacements go to other nodes.", pods(*count);
        MemberRejected { problem: BindProblem, limit: Option<Duration> }: "MemberRejected" =>
            "The pod never ran: {problem}. Another scheduler may have taken its room.{}",
            or_nothing(limit, |limit| {
                format!(" Unless a replacement is placed in {}, the gang is rolled back.", duration(*limit))
            });
        MemberLost { bound: u32, size: u32, limit: Duration }: "MemberLost" =>
            "{bound} of {} run on. No replacement appeared in {}, so room is no longer held for one.",
            pods(*size), duration(*limit);
        StuckPodDeleted { pod: Name, node: Name }: "ForceDeleted" =>
            "Pod {pod} is stuck on the failed node {node}. It is deleted, so that it can be replaced.";
        Failure { label: &'static str, reason: Reason }: label => "{reason}";

        Preempted { by: String, why: PreemptedFor, fate: Fate }: "Preempted" => "Preempted by {by}: {why}. {fate}.";
        PreemptedUnmanaged { by: String, priority: i32 }: "Preempted" =>
            "Preempted by {by}, whose pods have priority {priority}, and which can now start whole.";
        PreemptedForHero { why: PreemptedFor, fate: Fate }: "Preempted" => "Preempted {why}. {fate}.";
        Notice { count: Option<u64>, at: Time, why: PreemptedFor }: "EvictionNotice" =>
            "{} will be evicted at {} {why}. Write a checkpoint before then.",
            count.map_or("The gang".into(), pods), time(*at);
        NoticeOfPreemption { count: Option<u64>, at: Time, by: String }: "EvictionNotice" =>
            "{} will be preempted at {} for {by}. Write a checkpoint before then.",
            count.map_or("The gang".into(), pods), time(*at);
        NoticeCancelled { policy: Option<Name> }: "EvictionCancelled" => "{}. It runs on.",
            policy.as_ref().map_or("Nobody needs the gang's room any more".into(), |policy| {
                format!("HeroPolicy {policy} no longer needs the gang's room")
            });
        Overran { runtime: Duration }: "Overran" =>
            "The gang was let into held room because it declared a runtime of {}, and that is over. \
             It is queued again, for room that is not held.", duration(*runtime);
        OverQuota { pod: Name, queue: QueueKey, excess: Quantity, fate: Fate }: "OverQuota" =>
            "Pod {pod} was resized in place, which takes {queue} over its quota by {excess}. {fate}.";
        Drained { queue: String }: "Drained" =>
            "{queue} has stopPolicy HoldAndDrain. The gang is queued again, and starts when that is lifted.";
        LeftRunning { count: u32, waited: Duration }: "Preempted" =>
            "The workload ended over {} ago, and left {} running. Other work needs that room, so they are deleted.",
            duration(*waited), pods(*count);
        Paused: "Paused" => "The gang was paused, so it gives up its room. `tutti resume` queues it again.";
        TimeUp { limit: Duration }: "TimeUp" =>
            "The gang has run for its maximum of {}. It is stopped, and not queued again.", duration(*limit);
        Interrupted { cause: EvictionCause }: cause.as_str() =>
            "{cause}: the eviction began before the scheduler restarted. See the workload's Events.";

        EvictionRefused { error: String, pause: Duration }: "EvictionRefused" =>
            "The API server refuses to evict the gang: {error}. It runs on, and is no victim for {}.", duration(*pause);
        FailureRefused { error: String }: "FailureRefused" =>
            "The pod can't be failed: {error}. It waits on; check Tutti's rights and the cluster's admission policies.";
        ResumeRefused { kind: &'static str, name: Name, error: String }: "RollbackStuck" =>
            "{kind} {name} can't be resumed: {error}. {KEEPS_TRYING}";
        RemovalRefused { pod: Name, error: String }: "RollbackStuck" =>
            "pod {pod} can't be taken off its node: {error}. {KEEPS_TRYING}";
    }
}

const KEEPS_TRYING: &str = "Tutti keeps trying; check its rights and the cluster's admission policies.";

messages! {
    PreemptedFor {
        Priority { queue: QueueKey, higher: i32, lower: i32 } =>
            "that gang has priority {higher} in {queue}, and this one has {lower}";
        Age { queue: QueueKey } => "that gang has the same priority in {queue}, and was queued earlier";
        Reclaim { queue: QueueKey, theirs: QueueKey } => "{theirs} takes back quota that {queue} had borrowed";
        FairShare { queue: QueueKey, theirs: QueueKey } => "{queue} has a higher share of the cohort than {theirs}";
        Reservation => "the room was being held for that gang, and this one is preemptible";
        Borrowing { queue: QueueKey, theirs: QueueKey, higher: i32, lower: i32 } =>
            "{theirs} and {queue} both borrow, and that gang has priority {higher} against this one's {lower}";
        Hero { hero: String, policy: Name } => "for {hero}, the hero of HeroPolicy {policy}";
        LostNode { policy: Name } => "for the hero of HeroPolicy {policy}, which has lost a node";
        Spare { policy: Name } => "for a spare node of HeroPolicy {policy}";
        Donor { gang: String, queue: QueueKey, policy: Name } =>
            "for {gang}, because {queue} uses more than HeroPolicy {policy} leaves it";
    }
}

messages! {
    /// What becomes of a victim.
    Fate {
        LosesHold => "The room that was held for the gang is given up, and it keeps its place in the queue";
        Suspended { kind: &'static str } => "The {kind} is suspended, keeps its place in the queue, and resumes by itself";
        Evicted { count: u32 } => "{} evicted", count_of(*count, "pod is", "pods are");
        Shrunk { count: u32 } =>
            "{} evicted, and the rest run on", count_of(*count, "pod above the minimum is", "pods above the minimum are");
    }
}

messages! {
    /// Why a bind attempt doesn't get through.
    BindProblem {
        Bind { pod: Name, error: String } => "binding pod {pod} failed: {}", error.trim_end_matches('.');
        Volume { claim: Name, error: String } => "getting claim {claim} a volume failed: {}", error.trim_end_matches('.');
        NoVolume { claim: Name } =>
            "claim {claim} got no volume: provisioning failed, or its volume was taken. See the claim's Events";
        ClaimsUnbound { count: u64 } =>
            "{} not bound in time; see their Events", count_of(*count, "claim was", "claims were");
        Devices { claim: Name, error: String } => "allocating ResourceClaim {claim} failed: {}", error.trim_end_matches('.');
        ClaimFull { claim: Name, most: usize } => "ResourceClaim {claim} can be reserved for at most {most} pods";
        DevicesTaken { claim: Name } => "the devices for ResourceClaim {claim} were given to another claim meanwhile";
        ClaimChanged { claim: Name } => "ResourceClaim {claim} was deleted, or allocated by somebody else, meanwhile";
        DeviceFailed { claim: Name, device: Name, condition: Name } =>
            "device {device} of ResourceClaim {claim} has the binding failure condition {condition}";
        DevicesNotReady { count: u64 } =>
            "the devices of {} were not ready in time; see the status of their ResourceClaims", pods(*count);
        Rejected { node: Name, pod: Name, why: Name } => "the kubelet of node {node} rejected pod {pod} ({why})";
        KeepsRejecting { last: Box<BindProblem>, tries: u32 } =>
            "{last}, and has rejected {tries} tries of the gang; check that node";
        MembersGone => "the other members are gone, or have no place any more";
        Unanswered => "the API server didn't complete the binds";
        NotAsked { count: u64, limit: Duration } =>
            "in {}, kube-scheduler didn't ask to bind {} of the gang; see their conditions", duration(*limit), pods(*count);
        NotOffered { node: Name } => "kube-scheduler doesn't offer node {node}, and none that it offers suits the gang";
        HungUp => "kube-scheduler stopped waiting for the gang's binds: it restarted, or its httpTimeout is too short";
    }
}

messages! {
    /// Why a gang gave up room on which it did no work. `stuck` is a pod, and the state of its container.
    Stall {
        NotReady { ready: u32, size: u32, waited: Duration, stuck: Option<(Name, Name)> } =>
            "{ready} of {} Ready after {}, so the gang gave up its room. {}", were(*size), duration(*waited),
            stuck_or(stuck, "Check its readiness probes and init containers");
        NotRunning { running: u32, size: u32, waited: Duration, stuck: Option<(Name, Name)> } =>
            "{running} of {} running after {}, so the gang gave up its room. {}", were(*size), duration(*waited),
            stuck_or(stuck, "Check its volumes and its nodes");
        LostMember { left: u32, size: u32, waited: Duration } =>
            "{left} of {} left for {}, and other work waits, so the gang gave up its room. \
             Nothing replaced the members that it had lost", were(*size), duration(*waited);
        BeforeRestart => "its pods did not get Ready in time, so the gang gave up its room";
    }
}

fn were(size: u32) -> String {
    count_of(size, "pod was", "pods were")
}

fn stuck_or(stuck: &Option<(Name, Name)>, advice: &str) -> String {
    match stuck {
        Some((pod, state)) => format!("A container of pod {pod} was in {state}"),
        None => format!("{advice}, or raise gangs.readyWithin"),
    }
}
