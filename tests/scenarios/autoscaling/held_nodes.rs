//! What autoscalers must leave alone.

use tutti_testbed::autoscaler::SCALE_DOWN_DISABLED;

use super::*;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

impl Cloud {
    fn marked(&self, mark: &str) -> Vec<String> {
        self.api.names(Kind::Node, |node| node["metadata"]["annotations"][mark] == "true")
    }
}

#[test]
fn a_spare_survives_scale_down_and_its_pool_still_grows() {
    let queues = team(&[("gpu", 4)]).and(kueue_queue("hero", 0).quota(&[("gpu", 0)])).in_cohort("lab");
    let hero = hero_policy("hero").spec(json!({"spares": 1})).and(queued_job("frontier", 1, "hero"));
    let mut cloud = Cloud::new(&[("gpu", 9)], nodes(2).label(POOL, "gpu").and(queues).and(hero));
    cloud.run(1200);
    assert_eq!((cloud.bound("frontier"), cloud.pool("gpu").len(), cloud.marked(DO_NOT_DISRUPT).len()), (1, 2, 2));
    // The spare is then the model for new nodes.
    let spare = cloud.api.names(Kind::Node, |node| node["spec"]["taints"][0].is_object()).remove(0);
    let busy = cloud.nodes_of("frontier")[0].to_owned();
    assert_ne!(spare, busy);
    cloud.change(Kind::Node, &busy, |node| node["metadata"]["labels"][POOL] = "elsewhere".into());
    cloud.create(queued_job("small", 1, "a"));
    cloud.run(120);
    assert_eq!(cloud.nodes_of("small"), ["gpu-0"]);
    cloud.delete_job("frontier");
    cloud.remove(Kind::HeroPolicy, "hero");
    cloud.run(700);
    assert_eq!((cloud.pool("gpu"), cloud.marked(SCALE_DOWN_DISABLED)), (vec!["gpu-0".into()], vec![]));
}

#[test]
fn reserved_nodes_are_marked_and_an_administrators_marks_stay() {
    let mut cloud = Cloud::new(&[], team(&[("gpu", 3)]).and(queued_job("train", 3, "a")));
    cloud.run(10);
    cloud.create(node("plain").and(node("kept").annotation(SCALE_DOWN_DISABLED, "true")).label(POOL, "gpu"));
    cloud.run(20);
    cloud.restart();
    cloud.run_checking(20, |cloud| {
        assert_eq!([SCALE_DOWN_DISABLED, DO_NOT_DISRUPT].map(|mark| cloud.marked(mark).len()), [2, 2])
    });
    cloud.run(120);
    cloud.delete_job("train");
    cloud.run(20);
    assert_eq!(cloud.object(Kind::Node, "kept")["metadata"]["annotations"], json!({SCALE_DOWN_DISABLED: "true"}));
    assert_eq!(cloud.object(Kind::Node, "plain")["metadata"]["annotations"], json!({}));
}
