//! The time from the first byte of a `filter` call to the last of its reply, on one open connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tutti_testbed::Cluster;
use tutti_testbed::manifests::{Objects, pods, volcano_gang};

use crate::{NODES, start_extender};

const PODS: usize = 500;
const CALLS: usize = 5000;

pub fn run(cluster: &Cluster) {
    let unfit = json!({"nodeSelector": {"kubernetes.io/hostname": "node-0"}});
    let rows: [(&str, &str, Objects, usize); 3] = [
        ("A pod in no gang", "plain", pods("plain", PODS), NODES),
        ("A member of a gang that has its place", "placed", volcano_gang("placed", PODS), 1),
        ("A member of a gang that waits", "waiting", volcano_gang("waiting", PODS).pod_spec(unfit), 0),
    ];
    rows.iter().for_each(|(.., objects, _)| cluster.create(&objects.clone().foreign()));
    let tutti = start_extender(cluster);
    let names: Vec<String> = (0..NODES).map(|index| format!("node-{index}")).collect();
    let requests = |gang| -> Vec<Vec<u8>> {
        cluster
            .pods(gang)
            .iter()
            .map(|pod| {
                message(
                    "POST /extender/filter HTTP/1.1",
                    json!({"Pod": pod.0, "NodeNames": names}).to_string().as_bytes(),
                )
            })
            .collect()
    };
    println!("| µs for `filter` with {NODES} node names | First call | Median | 99th percentile |\n|---|---|---|---|");
    time("No extender: a server that echoes the body", echo_server(), &requests("plain"), NODES);
    for (title, gang, _, nodes_left) in &rows {
        time(title, tutti.port().address(), &requests(gang), *nodes_left);
    }
    println!();
    drop(tutti);
    rows.iter().for_each(|(.., objects, _)| cluster.delete(objects));
}

fn time(title: &str, server: SocketAddr, requests: &[Vec<u8>], nodes_left: usize) {
    let mut connection = BufReader::new(TcpStream::connect(server).unwrap());
    connection.get_ref().set_nodelay(true).unwrap();
    let call = |request: &Vec<u8>| {
        let began = Instant::now();
        connection.get_mut().write_all(request).unwrap();
        let reply = read_body(&mut connection).unwrap();
        let took = began.elapsed();
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        assert_eq!(reply["NodeNames"].as_array().map(Vec::len), Some(nodes_left), "{title}: {}", reply["Error"]);
        took
    };
    let mut times: Vec<Duration> = requests.iter().cycle().take(CALLS).map(call).collect();
    let first = times[0].as_micros();
    times.sort();
    println!("| {title} | {first} | {} | {} |", times[CALLS / 2].as_micros(), times[CALLS * 99 / 100].as_micros());
}

fn message(first_line: &str, body: &[u8]) -> Vec<u8> {
    [format!("{first_line}\r\nhost: tutti\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

fn read_body(connection: &mut BufReader<TcpStream>) -> Option<Vec<u8>> {
    let head: Vec<String> = connection.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut body = vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?];
    connection.read_exact(&mut body).ok().map(|()| body)
}

fn echo_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let mut connection = BufReader::new(listener.accept().unwrap().0);
        connection.get_ref().set_nodelay(true).unwrap();
        while let Some(body) = read_body(&mut connection) {
            connection.get_mut().write_all(&message("HTTP/1.1 200 OK", &body)).unwrap();
        }
    });
    address
}
