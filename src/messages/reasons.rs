//! Every reason for which a gang waits: its numbers, its code and its words.

use std::time::Duration;

use super::devices::{ClaimWait, DeviceCensus, quoted_selector};
use super::nodes::{more_nodes, topology_miss};
use super::{
    BindProblem, Diagnosis, DonorLimit, DonorRemedy, Fit, FlavorMismatch, HeroNames, HeroOutlook, InFlavors, MixedPods,
    NodeSize, Overpromise, Quantity, QueueFloor, QuotaLimit, QuotaShortage, Reason, Stall, When, joined, listed, nodes,
    or_nothing, pods,
};
use crate::model::Code::*;
use crate::model::{
    Amount, Code, DEVICE_CLASS_KEY, Name, QueueKey, Time, TopologyMiss, count_of, format_duration as duration,
    format_time as time,
};

messages! {
    Why -> Code {
        // Its objects.
        Invalid { problem: String }: Invalid => "{problem}";
        Unsupported { problem: String }: Unsupported => "{problem}";
        BadMember { pod: Name, reason: Reason }: reason.code => "the gang can't start without pod {pod}: {reason:#}";
        PodsDiffer { group: Name, key: &'static str }: Invalid =>
            "the pods of group {group} differ in kueue.x-k8s.io/{key}. Give them all the same.";
        PriorityClassNotFound { name: Name }: Invalid =>
            "WorkloadPriorityClass {name} doesn't exist. Create it, or correct the label kueue.x-k8s.io/priority-class.";
        Incompatible { one: &'static str, other: &'static str }: Unsupported =>
            "Tutti can't honour {one} together with {other}; use one of them.";
        TooManyToPlan { most: u32 }: Unsupported =>
            "at most {most} pods can be planned before they exist. Lower its parallelism.";
        PodGroupNotFound { name: Name, api_version: &'static str, namespace: Name }: PodGroupNotFound =>
            "PodGroup {name} ({api_version}) doesn't exist in namespace {namespace}. \
             Create it, or correct the name on the pod.";
        NativeWorkloadNotFound { name: Name, group: Name }: PodGroupNotFound =>
            "there is no Workload {name} with a pod group {group}. Create it, or correct the pod's spec.workloadRef.";
        Paused: Paused =>
            "the workload is kept out of its queue by the annotation scheduling.tutti.dev/paused. \
             `tutti resume` puts it back in line.";
        JobNotFound { name: Name }: WaitingForPods =>
            "Job {name}, which says how many pods to wait for, doesn't exist. If it was deleted, delete its pods too.";
        OwnerNotFound { kind: &'static str, name: Name }: WaitingForPods =>
            "{kind} {name}, which says what to wait for, doesn't exist. If it was deleted, delete its pods too.";

        // Its pods.
        TooFewPods { present: u32, size: u32, roles: Vec<(Name, u32)>, remedy: PodsRemedy }: WaitingForPods =>
            "{present} of the {} that must start together can be placed{}. {remedy}",
            pods(*size), joined(roles.iter().take(3).map(|(role, count)| format!("; role {role} lacks {count}")), "");
        AwaitsClaim { wait: ClaimWait }: WaitingForPods => "{wait}";
        SelectorFails { request: Name, class: Option<Name>, selector: Name, device: Option<String>, problem: Name }: Invalid =>
            "the selector {} of {} fails{}: {problem}. Correct it{}.",
            quoted_selector(selector),
            class.as_ref().map_or(format!("request {request}"), |class| format!("DeviceClass {class}")),
            or_nothing(device, |device| format!(" on device {device}")),
            if problem.contains("key") { ", or guard it with has()" } else { "" };
        DevicesUnreadable { kind: &'static str }: Unsupported =>
            "Tutti may not list the cluster's {kind}s, so it allocates no device. \
             An administrator can find the missing right with `tutti check`.";
        LacksSubGroups { policy: Name, missing: u32, size: u32 }: WaitingForPods =>
            "subGroupPolicy {policy} lacks {} of {}. Create the rest, and check their labels against matchLabelKeys.",
            count_of(*missing, "subgroup", "subgroups"), pods(*size);
        IncompleteSubGroups { complete: usize }: WaitingForPods =>
            "only {complete} of the waiting pods are in complete subgroups. \
             Create the rest, and check their labels against matchLabelKeys.";
        LacksMpiLauncher: WaitingForPods =>
            "the workers exist, and the launcher doesn't. If the MPIJob has launcherCreationPolicy: \
             WaitForWorkersReady, set its schedulingPolicy.minAvailable to the number of workers.";
        Suspended { kind: &'static str, name: Name }: WaitingForPods =>
            "{kind} {name} is suspended, so it has no pods. Resume it to start.";
        PodsLinger { kind: &'static str, name: Name }: WaitingForPods =>
            "{kind} {name} is suspended, and is queued again once its pods have begun to shut down.";
        MadeNoPods { kind: &'static str, limit: Duration, remedy: PodsRemedy, pause: Duration }: WaitingForPods =>
            "the {kind} was admitted, but made no pods in {}, so its hold ran out. {remedy} \
             It is queued again in {}. From then on, nobody is evicted for it until its pods exist.", duration(*limit), duration(*pause);

        // Its queue.
        NoQueueNamed: QueueNotFound =>
            "the gang names no queue, and this cluster requires one. \
             Set the label kueue.x-k8s.io/queue-name, or the PodGroup's spec.queue.";
        LocalQueueNotFound { name: Name, namespace: Name }: QueueNotFound =>
            "LocalQueue {name} doesn't exist in namespace {namespace}. \
             Create it, or correct the label kueue.x-k8s.io/queue-name.";
        ClusterQueueNotFound { local: Name, queue: QueueKey }: QueueNotFound =>
            "LocalQueue {local} points to {queue}, which doesn't exist. Create it.";
        NamespaceQueueNotFound { name: Name, namespace: Name }: QueueNotFound =>
            "Queue {name} doesn't exist. Create it, or correct the annotation scheduling.volcano.sh/queue-name of \
             namespace {namespace}.";
        QueueNotFound { name: Name }: QueueNotFound => "Queue {name} doesn't exist. Create it, or name another.";
        QueueIsParent { queue: QueueKey }: NotPermitted =>
            "{queue} has child queues, and gangs run only in those. Name one of them.";
        NoNamespaceSelector { queue: QueueKey }: NotPermitted =>
            "{queue} has no namespaceSelector, and so admits no namespace. Set it; {{}} admits all.";
        NamespaceNotSelected { queue: QueueKey, namespace: Name }: NotPermitted =>
            "the namespaceSelector of {queue} doesn't match namespace {namespace}. \
             Use another queue, or label the namespace.";
        TimeUsedUp { limit: Duration }: NotPermitted =>
            "the gang has used up its {} of running time. \
             Raise the label kueue.x-k8s.io/max-exec-time-seconds, or submit it anew.", duration(*limit);
        QueueInactive { condition: String }: QueueStopped => "{condition}";
        QueuesUnreadable { kind: &'static str, queue: Name }: QueueStopped =>
            "Tutti can't list the cluster's {kind}s, so it doesn't know the quota of queue {queue}. \
             The gang waits until it can. An administrator can find the cause with `tutti check`.";
        BehindHead { size: u32, priority: i32 }: BehindInQueue =>
            "the queue is StrictFIFO, and its first gang ({}, priority {priority}) is waiting for room. \
             This one gets its turn when the gangs ahead have started, or sooner with a higher priority.", pods(*size);
        BehindHeadThatNeverFits { size: u32, priority: i32 }: BehindInQueue =>
            "the queue is StrictFIFO, and its first gang ({}, priority {priority}) can never fit. This one gets its \
             turn when that gang is deleted or nodes are added, or sooner with a higher priority.", pods(*size);

        // Quota.
        ResourceNotCovered { queue: QueueKey, resource: Name }: NeverFits =>
            "{queue} has no quota of {resource}, which the gang asks for. Add it to the queue's coveredResources, \
             or to {}queueing.excludeResourcePrefixes in Tutti's configuration.",
            if resource.starts_with(DEVICE_CLASS_KEY) { "resources.deviceClassMappings or " } else { "" };
        NoFlavorSuits { queue: QueueKey, flavors: Vec<(Name, FlavorMismatch)> }: NeverFits =>
            "no flavor of {queue} suits the gang: {}. Change the pods, or use another queue.",
            joined(flavors.iter().take(4).map(|(name, mismatch)| format!("{name} {mismatch}")), "; ");
        BeyondQuota { asked: Quantity, queue: QueueKey, most: Amount }: NeverFits =>
            "the gang asks for {asked}, and {queue} can never have more than {}. \
             Raise its quota or its limits, ask for less, or use another queue.", asked.other(*most);
        BeyondGuarantees { asked: Quantity, queue: QueueKey, most: Amount }: NeverFits =>
            "the gang asks for {asked}, and {queue} can never have more than {}. \
             Add nodes, lower other queues' guarantees, or ask for less.", asked.other(*most);
        QuotaExceeded { shortages: Vec<QuotaShortage> }: QuotaExceeded =>
            "the gang asks for {}. It starts when enough is freed, or the quota is raised.",
            joined(shortages.iter().take(3), "; or for ");
        ResourceQuotaNeedsRequest { quota: Name, key: Name }: Invalid =>
            "ResourceQuota {quota} refuses pods unless each container states its {key}. Add that to the template.";
        BeyondResourceQuota { quota: Name, key: Name, count: u64, asked: String, hard: String }: NeverFits =>
            "the gang needs {}, which would count {asked} for {key}, and ResourceQuota {quota} allows {hard} in all. \
             Raise it, or ask for less.", count_of(*count, "more pod", "more pods");
        ResourceQuotaUsed { quota: Name, key: Name, count: u64, asked: String, hard: String, left: String }:
            QuotaExceeded =>
            "the gang needs {}, which would count {asked} for {key}, and ResourceQuota {quota} has {left} of {hard} \
             left. Wait for other pods of the namespace to end, or raise it.", count_of(*count, "more pod", "more pods");
        ResourceQuotaPromised: QuotaExceeded =>
            "its tasks would use up a ResourceQuota that is promised to another gang. \
             It starts when the other gang has made its pods.";

        // Nodes.
        TooFewNodes { fit: Fit, when: When, count: u32, size: NodeSize, census: Diagnosis }: when.code(NoFit) =>
            "{fit}{when}; {}. {census}", more_nodes(*count, size, census, *when);
        TooFewDevices { fit: Fit, when: When, devices: DeviceCensus }: when.code(NoFit) =>
            "{fit}{when}; {devices}. {}",
            if *when == When::Ever { "Add such devices, or ask for others." } else { "It starts when enough are free." };
        UnusableClaim { fit: Fit, when: When, problem: String }: when.code(NoFit) => "{fit}{when}; {problem}";
        ClaimInUse { fit: Fit, when: When, claim: Name }: when.code(NoFit) =>
            "{fit}{when}; claim {claim} is ReadWriteOncePod, so only one pod can use it at a time. \
             Wait for that pod to end, or give each its own claim.";
        TooFewVolumes { needed: u32, free: u32, when: When }: when.code(NoFit) =>
            "{} and {} free{when}; add PersistentVolumes of their storage class, or free some.",
            count_of(*needed, "claim needs a volume", "claims need a volume each"), count_of(*free, "is", "are");
        NoArrangement { size: u32, when: When, mixed: MixedPods }: when.code(NoFit) =>
            "no arrangement takes {} at once, though each kind of pod fits alone{when}; {mixed}", pods(*size);
        NoDomain { miss: TopologyMiss, when: When }: when.code(NoTopologyFit) => "{}", topology_miss(miss, *when);
        SearchStopped { size: u32, mixed: MixedPods }: SearchLimit =>
            "the search for a way to fit {} at once stopped early, and is repeated when room frees up; {mixed}",
            pods(*size);
        TooManyAssignments: SearchLimit =>
            "there are too many ways to choose its members and flavors, and none of those tried fits. \
             Name a flavor in the pods' nodeSelector, or make the pods more alike.";
        LaterStageNeverFits { role: Name, reason: Reason }: NeverFits =>
            "nothing is started, because the later stage {role} could not follow: {reason:#}";

        // Autoscaling. `asked_since` reads the first of these back.
        AsksForNodes { count: u32, flavors: InFlavors, request: Option<Name>, since: Time, reason: Reason }: reason.code =>
            "it has asked for nodes for {}{flavors}{} since {}. Until they come, {reason:#}", pods(*count),
            or_nothing(request, |name| format!(", by ProvisioningRequest {name},")), time(*since);
        AwaitingDelivery: NoFit => "it waits until all the new nodes that it asked for have come.";
        Deactivated { cause: Name }: Paused => "Tutti has paused the workload: {cause}. `tutti resume` lets it try again.";

        // Reservations and preemption.
        AwaitingVictims { count: u64 }: AwaitingPreemption =>
            "room and quota are held for the gang, and it starts when {} shut down.",
            count_of(*count, "pod has", "pods have");
        AwaitingFinishes { until: Time }: AwaitingPreemption =>
            "the gang could preempt, but other work has been ending fast enough to make room at less cost. \
             It waits for that until {}, and preempts then (preemption.patience).", time(*until);
        AwaitingMinRuntime { min_runtime: Duration, until: Time }: AwaitingPreemption =>
            "the gang could preempt, but its victims have not run for {} yet (preemption.minRuntime). \
             It preempts at {}, unless room comes free sooner.", duration(*min_runtime), time(*until);
        AwaitingNotice { victim: String, others: u64, until: Option<Time> }: AwaitingPreemption =>
            "room and quota are held for the gang. It preempts {victim}{} when the notice ends{}.",
            if *others == 0 { String::new() } else { format!(" and {}", count_of(*others, "other gang", "other gangs")) },
            or_nothing(until, |until| format!(", at {}", time(*until)));
        AwaitingSettling: AwaitingPreemption =>
            "other gangs have only just been started or evicted. It is tried again within a second.";
        AwaitingOtherNotices: AwaitingPreemption =>
            "room and quota are held for the gang. It gets them when an earlier preemptor's victims have had their notice.";
        BorrowingBackoff { losses: u32, until: Time }: BorrowingBackoff =>
            "the gang would have to borrow, and has lost borrowed room {losses} times. It borrows again from {}, \
             and starts sooner if it fits its queue's own quota. Raise that quota, or ask for less.", time(*until);
        Reserved { count: u32, owner: ReservedFor, open_for: Option<Duration>, lends: bool }: Held =>
            "the gang would fit, but {} held for {owner}. {}.",
            if *count == 0 { "its quota is".into() } else { format!("room on {} is", nodes(*count)) },
            ways_to_backfill(*open_for, *lends);
        QuotaCut { asked: Quantity, queue: QueueKey, left: Amount, heroes: HeroNames }: Held =>
            "the gang asks for {asked}, and {queue} has {} left while {heroes} has some of its quota. \
             It starts when enough is freed, or the hero ends.", asked.other(*left);
        BesideHero { heroes: HeroNames, count: u32 }: Held =>
            "the gang doesn't fit beside {heroes}, which has {}. \
             It starts when other gangs make room, or the hero ends.", nodes(*count);

        // A run that has failed.
        BindRetried { problem: BindProblem, limit: Duration }: BindFailed =>
            "{problem}. It is tried again for {}.", duration(*limit);
        NodeChanged: BindFailed => "its node changed while it was being bound. It is placed again.";
        RolledBack { problem: BindProblem, bound: Option<u32>, size: u32, pause: Duration, ban: Option<Duration> }:
            BindFailed =>
            "{problem}. So {}. It is tried again in {}, once all its pods exist{}.",
            undone(*bound, *size), duration(*pause),
            or_nothing(ban, |ban| format!(", and preempts nobody for {}", duration(*ban)));
        NotReplaced { reason: Reason, has_stages: bool, limit: Duration, bound: u32, size: u32 }: reason.code =>
            "{} found no place in {}, so the {bound} of {} that ran were released to start again together. {reason:#}",
            if *has_stages { "its next stage, or a lost member's replacement," } else { "a lost member's replacement" },
            duration(*limit), pods(*size);
        Stalled { stall: Stall, pause: Duration }: PodsNotReady =>
            "{stall}. It is queued again after {}.", duration(*pause);

        // A hero.
        HeroDraining { policy: Name, count: u32, outlook: HeroOutlook }: AwaitingPreemption =>
            "HeroPolicy {policy} holds room on {} for the gang. {outlook}", nodes(*count);
        HeroBehindOthers { policy: Name }: BehindInQueue =>
            "HeroPolicy {policy} serves its heroes in turn, and this one's comes when those ahead have started.";
        HeroBehindRecovery { policy: Name }: BehindInQueue =>
            "HeroPolicy {policy} keeps its room for a hero that has lost pods. \
             This gang's turn comes when the hero's pods are back, or the policy stops waiting for them.";
        NotYetHero { policy: Name, from: Option<Time>, reason: Reason, will_fit: bool }:
            if *will_fit { QuotaExceeded } else { reason.code } =>
            "HeroPolicy {policy} makes it a hero {}. Until then it is an ordinary gang: {reason:#}",
            from.map_or("once dryRun is off".into(), |from| format!("from {}", time(from)));
        PolicyFaulty { policy: Name, condition: String }: QueueStopped =>
            "HeroPolicy {policy} starts no hero while it is faulty: {condition}";
        UnknownFloorFlavor { policy: Name, flavor: Name, queue: Name, resource: Name }: Invalid =>
            "spec.floors of HeroPolicy {policy} names the flavor {flavor}, in which {queue} lists no {resource}. \
             Correct the name.";
        UnknownPolicyResource { policy: Name, field: &'static str, resource: Name }: Invalid =>
            "spec.{field} of HeroPolicy {policy} names the resource {resource}, which no node and no queue has. \
             Correct the name.";
        AboveCeiling { policy: Name, asked: Quantity, most: Amount, used: Amount }:
            if asked.amount > *most { NeverFits } else { QuotaExceeded } =>
            "the gang asks for {asked}, and the ceiling of HeroPolicy {policy} is {}, with {} in use. \
             Raise spec.ceiling to {}, or {}.", asked.other(*most), asked.other(*used), asked.other(asked.amount + used),
            if asked.amount > *most { "ask for less" } else { "wait for the queue's other gangs to end" };
        BeyondDonors { asked: Quantity, flavors: InFlavors, most: Amount, limits: Vec<DonorLimit>, remedies: Vec<DonorRemedy> }:
            QuotaExceeded =>
            "the hero needs {asked}{flavors}, and can have at most {}: {}. To unblock it, {}.", asked.other(*most),
            if limits.is_empty() { "the nodes have no more".into() } else { joined(limits, "; ") },
            joined(remedies, ", or ");
        VictimsAtFloor { resource: Name, flavors: InFlavors, floors: Vec<QueueFloor>, lowered: Vec<QueueFloor> }:
            QuotaExceeded =>
            "the gangs in the hero's way can't be evicted whole without breaking a floor of {resource}{flavors}: {}. \
             To unblock it, {}, or wait for them to end.", listed(floors), QueueFloor::advice(lowered);
        BystandersInTheWay { queues: Vec<QueueKey> }: NoFit =>
            "gangs of queues that are no donors are in the hero's way: {}. \
             To unblock it, name those in spec.donors, or wait for them to end.", listed(queues);
        HeroInTheWay { heroes: HeroNames }: Held =>
            "the gang doesn't fit beside {heroes}, and heroes don't preempt each other. \
             It starts when the other hero ends.";
        ElasticHeroMembers: NoFit =>
            "a hero's members above its minimum get only idle room. Raise the minimum to evict for them.";
        HeroSearchStopped: SearchLimit =>
            "the search for the hero's victims stopped early. Make its pods more alike, or loosen its rules.";
        TooManyHeroAssignments: SearchLimit => "there are too many ways to choose its members. Make them more alike.";

        Noted { reason: Reason, note: Note }: reason.code => "{reason:#} {note}";
        // One that was written on a pod, or of which only the code was asked for.
        Quoted { code: Code, text: String }: *code => "{text}";
    }
}

/// From the message of a gang that asks for nodes, the words for its flavors and for the time at which it began to.
pub fn asked_since(message: &str) -> Option<(&str, &str)> {
    let asked = message.split_once(": ")?.1.strip_prefix("it has asked for nodes for ")?;
    let (what, rest) = asked.split_once(" since ")?;
    let what = what.split_once(", by ").map_or(what, |(what, _)| what);
    Some((what.find(" in ").map_or("", |at| &what[at..]), rest.split_once('.')?.0))
}

/// Whether the message says that its gang asks for nodes, or why it doesn't for now.
pub fn tells_of_scale_up(message: &str) -> bool {
    let notes = [
        &Note::QuotaAskedFor.to_string(),
        "It asks for no nodes yet",
        "Nodes were asked for",
        "Another may be made from",
    ];
    asked_since(message).is_some() || notes.iter().any(|note| message.contains(note))
}

impl Why {
    /// In whole seconds, as its message has it.
    pub fn asks_since(&self) -> Option<Time> {
        match self {
            Why::AsksForNodes { since, .. } => Some(since.in_whole_seconds()),
            Why::Noted { reason, .. } => reason.why.asks_since(),
            _ => None,
        }
    }

    /// Whether it says what its ProvisioningRequest waits for, or why that can't be made.
    pub fn is_held_up(&self) -> bool {
        let Why::Noted { reason, note } = self else { return false };
        matches!(note, Note::RequestSays { .. }) || reason.why.is_held_up()
    }

    /// Autoscalers buy nodes for pods that wait for such a reason, and for no other.
    pub fn more_nodes_would_help(&self) -> bool {
        use Why::*;
        match self {
            TooFewNodes { .. }
            | TooFewDevices { .. }
            | NoArrangement { .. }
            | NoDomain { .. }
            | BeyondGuarantees { .. } => true,
            BystandersInTheWay { .. } | ElasticHeroMembers => true,
            QuotaExceeded { shortages } => shortages.iter().any(|shortage| shortage.limit == QuotaLimit::Guarantees),
            AsksForNodes { reason, .. }
            | Noted { reason, .. }
            | NotReplaced { reason, .. }
            | NotYetHero { reason, will_fit: false, .. } => reason.why.more_nodes_would_help(),
            _ => self.code() == SearchLimit,
        }
    }
}

messages! {
    /// A sentence that follows a reason.
    Note {
        InFlavor { flavors: Vec<Name> } => "That is with flavor {}.", joined(flavors, " and ");
        OtherFlavor { flavors: Vec<Name>, reason: Reason } =>
            "With flavor {}, {}.", joined(flavors, " and "), reason.problem();
        UnsuitableFlavor { flavor: Name, mismatch: FlavorMismatch } => "Flavor {flavor} {mismatch}.";
        Otherwise { reason: Reason } => "Otherwise, {reason:#}";
        Overpromised { overpromise: Overpromise } => "{overpromise} {}", Overpromise::REMEDY;
        HasReservation => "What comes free is being held for it.";
        BehindByUsage { holder: Name } =>
            "Younger gangs of its queue go first, since {holder} has had more of the queue lately.";
        MinResources => "That includes room for the rest of the PodGroup's minResources.";
        Banned { until: Time } => "It keeps being rolled back, and preempts nobody until {}.", time(*until);
        DonorsEvicted =>
            "That is with all donors' gangs evicted. Other schedulers' pods, system pods and pods that are stuck stay.";
        CrashLoop { runs: u32, until: Time } =>
            "{} failed, so nobody is evicted until {}. Editing the policy lifts that.",
            count_of(*runs, "run has", "runs in a row have"), time(*until);
        QuotaAskedFor => "It asks for no nodes, since the quota is in use, or gangs ahead of it have asked for all of it.";
        NodesDidNotCome { flavors: InFlavors, until: Time } =>
            "Nodes were asked for{flavors}, and too few came. That is tried again from {}.", time(*until);
        RequestFailed { request: Name, problem: Name, until: Time } =>
            "ProvisioningRequest {request} failed ({problem}). Another may be made from {}.", time(*until);
        RequestSays { problem: Name } => "The request is held up: {problem}.";
        DeadlineTooShort { least: Duration } =>
            "It asks for no nodes, since that would use up an activeDeadlineSeconds of less than {}.", duration(*least);
        TooWideToAsk { most: u32 } =>
            "It asks for no nodes, since a workload of more than {most} pods can ask only by ProvisioningRequest.";
        TooManyPodsAsk { most: u32 } =>
            "It asks for no nodes yet, since a queue asks with at most {most} pods at a time, and gangs ahead of it are asking.";
        PreemptionOff => "Nobody is evicted for it, since preemption.enable is false.";
        FailedForNeverFitting => "Tutti failed the pod because it can never start (feedback.failNeverFits).";
        FailedAfter { limit: Duration } =>
            "Tutti failed the pod because it had waited for {} (feedback.failAfter); submit it again.", duration(*limit);
    }
}

messages! {
    /// What to do about pods that are missing.
    PodsRemedy {
        RemoveGates { count: u32 } =>
            "{} scheduling gates, which their controller must remove.", count_of(*count, "pod has", "pods have");
        SameScheduler { count: u32 } =>
            "{} another schedulerName; give all members the same one.", count_of(*count, "pod has", "pods have");
        SubGroups => "Create the rest, or lower the PodGroup's minMember and minSubGroups.";
        PodGroup => "Create the rest, or lower the PodGroup's minimum.";
        PlainGroup => "Create the rest, as kueue.x-k8s.io/pod-group-total-count says.";
        SeeEvents { kind: &'static str } => "If the rest don't appear, see {}.", events(kind);
        Refused { kind: &'static str } => "See {}: an admission policy may be refusing them.", events(kind);
        MinResources => "If the PodGroup doesn't need them, lower its minResources.";
        TrainerBehind => "Trainer has not resumed its JobSet; see the TrainJob's other Events.";
    }
}

messages! {
    ReservedFor {
        Hero { heroes: HeroNames } => "{heroes}";
        Spares { heroes: HeroNames } => "the spares of {heroes}";
        Preemptor { size: u32, queue: QueueKey } => "a gang of {} in {queue} whose victims have been given notice", pods(*size);
        ScaleUp { size: u32, queue: QueueKey } => "a gang of {} in {queue} that has asked for new nodes", pods(*size);
        Starving { size: u32, queue: QueueKey, waited: Duration } =>
            "a gang of {} in {queue} that has waited for {} or more", pods(*size), duration(*waited);
    }
}

fn events(kind: &str) -> String {
    if kind == "JobSet" { "the Events of the JobSet and its Jobs".into() } else { format!("the {kind}'s Events") }
}

fn ways_to_backfill(open_for: Option<Duration>, lends: bool) -> String {
    let short = open_for.map(|left| format!("scheduling.tutti.dev/max-runtime: {} or less", duration(left)));
    match joined(short.into_iter().chain(lends.then(|| r#"scheduling.tutti.dev/preemptible: "true""#.into())), ", or ")
    {
        ways if ways.is_empty() => "It starts when other room comes free".into(),
        ways => format!("It could use that with the annotation {ways}"),
    }
}

/// `bound` is `None` if the gang has its minimum.
fn undone(bound: Option<u32>, size: u32) -> String {
    match bound {
        None => "the members above the minimum gave up their room".into(),
        Some(0) => "the gang gave up its room".into(),
        Some(bound) => format!("only {bound} of {} were bound, and they were removed", pods(size)),
    }
}
