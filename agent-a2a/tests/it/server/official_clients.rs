use super::{puppet, start};

async fn drive(python: &str, script: &str) {
    let python = std::env::var(python)
        .unwrap_or_else(|_| panic!("{python} is not set: source .ci/services/a2a.sh"));
    let mut command = std::process::Command::new(python);
    let url = start(puppet().caller("python", "test-token")).await;
    command
        .arg(format!("{}/tests/peers/{script}", env!("CARGO_MANIFEST_DIR")))
        .args([&url, "test-token"]);
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "passed\n",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
#[ignore = "needs the Python SDK"]
async fn python_1() {
    drive("A2A_PYTHON_V1", "client_v1.py").await;
}

#[tokio::test]
#[ignore = "needs the Python SDK"]
async fn python_0_3() {
    drive("A2A_PYTHON_V03", "client_v03.py").await;
}
