//! As much of WebDriver as the page's test needs.

use std::{
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, geteuid},
};
use serde_json::{Value, json};

pub struct Browser {
    driver: Child,
    client: reqwest::Client,
    url: String,
    _profile: tempfile::TempDir,
}

impl Browser {
    #[allow(deprecated, reason = "the client needs some TLS provider, and speaks plain HTTP")]
    pub async fn start() -> Self {
        let _ = rustls::crypto::ring::default_provider().install_default();
        let started = Command::new("chromedriver")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn();
        let mut driver = started.expect("this test needs chromium and chromedriver on PATH");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port =
            lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()));
        let profile = tempfile::tempdir().unwrap();
        let quiet = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync";
        let mut flags: Vec<String> = quiet.split(' ').map(|flag| format!("--{flag}")).collect();
        flags.extend(["--window-size=1400,900".into(), format!("--user-data-dir={}", profile.path().display())]);
        flags.extend(geteuid().is_root().then(|| "--no-sandbox".into()));
        let (client, url) = (
            reqwest::Client::builder().no_proxy().build().unwrap(),
            format!("http://127.0.0.1:{}/session", port.unwrap()),
        );
        let mut browser = Self { driver, client, url, _profile: profile };
        let session = browser
            .send("", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}))
            .await;
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub async fn send(&self, path: &str, body: Value) -> Value {
        let response = self
            .client
            .post(format!("{}{path}", self.url))
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{path}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    pub async fn open(&self, url: &str) {
        self.send("/url", json!({"url": "about:blank"})).await;
        self.send("/url", json!({"url": url})).await;
    }

    pub async fn devtools(&self, command: &str, params: Value) -> Value {
        self.send("/goog/cdp/execute", json!({"cmd": command, "params": params})).await
    }

    pub async fn value(&self, expression: &str) -> Value {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
    }

    /// For what the browser does in its own time, such as going back.
    pub async fn until(&self, condition: &str) {
        for _ in 0..600 {
            if self.value(condition).await == true {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        panic!("never: {condition}");
    }

    async fn find(&self, selector: &str) -> Value {
        self.send("/element", json!({"using": "css selector", "value": selector})).await
    }

    pub async fn drag(&self, selector: &str, (x, y): (u32, u32)) {
        let actions = json!([
            {"type": "pointerMove", "origin": self.find(selector).await, "x": 0, "y": 0},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerMove", "x": x, "y": y},
            {"type": "pointerUp", "button": 0},
        ]);
        self.send("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}))
            .await;
    }

    /// What a click on a button leaves on the clipboard.
    pub async fn copied_by(&self, selector: &str) -> Value {
        let permissions = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
        self.devtools("Browser.grantPermissions", permissions).await;
        self.value("navigator.clipboard.writeText('')").await;
        self.click(selector).await;
        self.until("navigator.clipboard.readText().then(Boolean)").await;
        self.value("navigator.clipboard.readText()").await
    }

    pub async fn click(&self, selector: &str) {
        let found = self.find(selector).await;
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.send(&format!("/element/{id}/click"), json!({})).await;
    }

    pub async fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.send(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()}]}),
        )
        .await;
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.driver.id().try_into().unwrap()), Signal::SIGKILL);
        let _ = self.driver.wait();
    }
}
