//! Headless Chromium, driven through its DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --hide-scrollbars \
    --disable-background-networking --disable-component-update --disable-sync --force-color-profile=srgb";

pub struct Chromium {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    /// Since the last page was opened.
    events: Vec<Value>,
    _profile: TempDir,
}

impl Chromium {
    pub fn start() -> Chromium {
        let profile = TempDir::new().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        // It reads commands from descriptor 3, and answers on 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"])
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Chromium { process, replies, session: None, events: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    pub fn open(&mut self, page: &Path, theme: &str, width: u32) {
        self.visit(&format!("file://{}", page.display()), theme, width);
    }

    /// As a keyboard would, into what has the focus.
    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn visit(&mut self, url: &str, theme: &str, width: u32) {
        let screen = json!({"width": width, "height": 1400, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        );
        self.events.clear();
        self.call("Page.navigate", json!({"url": url}));
        while self.heard("Page.loadEventFired").is_empty() {
            let event = self.receive();
            self.events.push(event);
        }
    }

    /// The parameters of each such event.
    pub fn heard(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut reply =
            self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true, "awaitPromise": true}));
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// The colour on the screen at a point of an element, which is given in parts of its width and height.
    pub fn colour_at(&mut self, selector: &str, across: f64, down: f64) -> [u8; 3] {
        let clip = self.evaluate(&format!(
            "{{ const box = document.querySelector({selector:?}).getBoundingClientRect();
               ({{x: Math.floor(box.x + box.width * {across}), y: Math.floor(box.y + box.height * {down}), width: 1, height: 1, scale: 1}}) }}"
        ));
        let picture = self.call("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true}));
        let colour = self.evaluate(&format!(
            "createImageBitmap(new Blob([Uint8Array.from(atob({}), own => own.charCodeAt(0))])).then(image => {{
               const canvas = new OffscreenCanvas(1, 1).getContext('2d');
               canvas.drawImage(image, 0, 0);
               return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
             }})",
            picture["data"]
        ));
        serde_json::from_value(colour).unwrap()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        // If it isn't there, `receive` says so.
        drop(self.process.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()));
        loop {
            let mut message = self.receive();
            assert!(message["error"].is_null(), "{method}: {message}");
            if message["id"] == 1 {
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        assert!(message.pop().is_some(), "Chromium doesn't answer; install it, or name it with CHROMIUM");
        serde_json::from_slice(&message).unwrap()
    }
}

impl Drop for Chromium {
    /// It ends when its pipe is closed.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        drop(self.process.wait());
    }
}
