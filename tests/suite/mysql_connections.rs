//! Logging in to MariaDB and MySQL, with and without TLS.

use std::{
    io::{Read, Write},
    net::TcpListener,
};

use crate::{
    cases::each,
    mysql_server::{Make, PASSWORD, on_each_server},
    sandbox::{Sandbox, assert_mentions},
};

/// Whether the connection is encrypted, or else words of the failure. The password never shows.
#[track_caller]
fn assert_connects(url: &str, env: &[(&str, &str)], expected: Result<bool, &str>) {
    let script = "SHOW SESSION STATUS LIKE ''Ssl_cipher''";
    let mut sandbox = Sandbox::with_job(&format!("steps: [{{id: a, sql: {{db: '{url}', script: '{script}'}}}}]"));
    sandbox
        .env
        .extend([("MYSQL_PWD", "")].iter().chain(env).map(|(name, value)| (name.to_string(), value.to_string())));
    let finished = sandbox.cli(&["run", "job.yaml"], i32::from(expected.is_err()));
    let stored = String::from_utf8_lossy(&std::fs::read(sandbox.path("state/repository.db")).unwrap()).into_owned();
    assert!(!(finished.stdout + &finished.stderr + &stored).contains("-horse"));
    let execution = sandbox.latest().unwrap();
    match expected {
        Ok(is_encrypted) => assert_eq!(execution.step("a")["context"]["Value"] != "", is_encrypted),
        Err(words) => assert_mentions(execution.message(), &[words]),
    }
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn tls_follows_ssl_mode() {
    on_each_server(|server| {
        let (certificate, by_address) = (server.certificate(), server.url());
        let (by_name, system) = (by_address.replace("127.0.0.1", "localhost"), [("SSL_CERT_FILE", &*certificate)]);
        let cases = [
            (by_address.clone(), &[][..], Ok(true)),
            (format!("{by_address}?ssl-mode=disabled"), &[], Ok(false)),
            (format!("{by_address}?ssl-mode=REQUIRED"), &[], Ok(true)),
            (format!("{by_address}?ssl-ca={certificate}"), &[], Ok(true)),
            (format!("{by_address}?ssl-ca=none.pem"), &[], Err("none.pem")),
            (format!("{by_name}?ssl-mode=VERIFY_IDENTITY&ssl-ca={certificate}"), &[], Ok(true)),
            (format!("{by_address}?ssl-mode=VERIFY_IDENTITY&ssl-ca={certificate}"), &[], Err("certificate")),
            (format!("{by_name}?ssl-mode=VERIFY_CA"), &[], Err("certificate")),
            (format!("{by_name}?ssl-mode=VERIFY_CA"), &system, Ok(true)),
            (format!("{by_address}?ssl-mode=VERIFY_CA"), &system, Err("certificate")),
            (format!("{by_address}?socket={}", server.path("socket")), &[], Ok(false)),
        ];
        each(cases, |(url, env, expected)| assert_connects(&url, env, expected));
        server.launch(false);
        assert_connects(&by_address, &[], Ok(false));
        assert_connects(&format!("{by_address}?ssl-mode=REQUIRED"), &[], Err("no TLS"));
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn each_way_of_proving_the_password_works() {
    on_each_server(|server| {
        let long = "a-horse whose name is longer than the nonce: é@/";
        server.sql(&format!("CREATE USER open@'%', ann@'%' IDENTIFIED BY '{long}'"));
        each([("DISABLED", false), ("REQUIRED", true)], |(mode, is_encrypted)| {
            let url = |account: &str| format!("mariadb://{account}@127.0.0.1:{}?ssl-mode={mode}", server.port);
            // MySQL then has to see the password once, and takes a proof of it the second time.
            server.sql("FLUSH PRIVILEGES");
            for _ in 0..2 {
                assert_connects(&url("app:wr0ng-horse"), &[], Err("Access denied"));
                assert_connects(&url(&format!("app:{PASSWORD}")), &[("MYSQL_PWD", "x")], Ok(is_encrypted));
                assert_connects(&url("ann"), &[("MYSQL_PWD", long)], Ok(is_encrypted));
                assert_connects(&url("open"), &[], Ok(is_encrypted));
            }
        });
        if server.make == Make::Mysql {
            server.sql("CREATE USER odd@'%' IDENTIFIED WITH sha256_password BY 'x'");
            assert_connects(&server.url().replace("app:", "odd:"), &[], Err("sha256_password"));
        }
    });
}

/// Listens on loopback, and sends one client these messages, each after the first in answer to one of its own.
fn scripted(messages: Vec<Vec<u8>>) -> (String, std::thread::JoinHandle<Vec<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mysql://app:{PASSWORD}@{}/shop?connect-timeout=2", listener.local_addr().unwrap());
    let serve = move || {
        let (mut client, mut heard) = (listener.accept().unwrap().0, Vec::new());
        for (sequence, message) in (0..).step_by(2).zip(messages) {
            client.write_all(&[&[message.len() as u8, 0, 0, sequence], &message[..]].concat()).unwrap();
            let mut header = [0; 4];
            let Ok(()) = client.read_exact(&mut header) else { break };
            heard.push(vec![0; header[0].into()]);
            client.read_exact(heard.last_mut().unwrap()).unwrap();
        }
        let _ = client.read(&mut [0]);
        heard
    };
    (url, std::thread::spawn(serve))
}

/// That of a MySQL whose default method is caching_sha2_password.
fn greeting() -> Vec<u8> {
    [
        &b"\x0a9\0\x01\0\0\0abcdefgh\0\xff\xf7\x2d\x02\0\xff\xff\x15"[..],
        &[0; 10],
        b"ijklmnopqrst\0caching_sha2_password\0",
    ]
    .concat()
}

#[test]
fn the_client_changes_its_method_when_asked_and_sends_no_file() {
    let switch = b"\xfemysql_native_password\0ABCDEFGHIJKLMNOPQRST\0".to_vec();
    let (url, server) = scripted(vec![greeting(), switch, vec![0, 0, 0, 2, 0, 0, 0], b"\xfbjob.yaml".to_vec()]);
    assert_connects(&url, &[], Err("not in MySQL's protocol"));
    let heard = server.join().unwrap();
    let proof: String = heard[1].iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!((proof.as_str(), heard.len()), ("fec25e9444bc52bb1680ffd385e36f96b604a209", 3));
}

#[test]
fn a_server_that_is_silent_busy_or_something_else_fails_clearly() {
    let cases = [
        (vec![], "timed out"),
        (vec![greeting()], "timed out"),
        (vec![b"\xff\x10\x04Too many connections".to_vec()], "Too many connections"),
        (vec![b"SSH-2.0".to_vec()], "not in MySQL's protocol"),
        (vec![greeting()[..20].to_vec()], "not in MySQL's protocol"),
    ];
    each(cases, |(messages, words)| assert_connects(&scripted(messages).0, &[], Err(words)));
}
