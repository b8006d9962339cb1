//! The `http` writer's requests a second with its journal on, beside what the disk's syncs alone would allow.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::Setup;
use crate::race::{Race, median_of};
use crate::{Result, product};

/// A request costs as much as thousands of rows, so there is one for so many.
const ROWS_A_REQUEST: u64 = 100;

/// The bodies that the server has accepted.
type Bodies = Arc<Mutex<Vec<String>>>;

pub fn run(setup: &Setup) -> Result<()> {
    let (count, bodies) = (setup.rows.div_ceil(ROWS_A_REQUEST), Bodies::default());
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let writer = format!("http: {{url: 'http://{}/items/${{{{ n }}}}'}}", listener.local_addr()?);
    let step = format!("- {{id: send, chunk: {{read: {{range: {{from: 1, to: {count}}}}}, write: [{{{writer}}}]}}}}\n");
    let accepted = bodies.clone();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(serve(&socket, &accepted))));

    let mut race = Race::default();
    race.enter(product::NAME, |folder| product::CURRENT.job(folder, &step), |_| check(&bodies, count));
    let wall = race.run(setup)?.of(product::NAME).ok_or("nothing was measured")?.wall;
    let syncs = (0..setup.rounds).map(|_| syncs_a_second(setup.folder, count)).collect::<Result<_>>()?;
    println!("{:<40}{:>10.0}", format!("requests a second, over {count}"), count as f64 / wall);
    println!("{:<40}{:>10.0}", "synced appends a second, on this disk", median_of(syncs));
    Ok(())
}

/// Accepts every request at once, until the client hangs up.
fn serve(mut socket: &TcpStream, bodies: &Bodies) -> io::Result<()> {
    let (mut requests, mut line, mut length) = (BufReader::new(socket), String::new(), 0);
    while requests.read_line(&mut line)? > 0 {
        if let Some(number) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = number.trim().parse().map_err(io::Error::other)?;
        } else if line == "\r\n" {
            let body = io::read_to_string(requests.by_ref().take(length))?;
            bodies.lock().map_err(|_| io::Error::other("the check has failed"))?.push(body);
            socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
        }
        line.clear();
    }
    Ok(())
}

fn check(bodies: &Bodies, count: u64) -> Result<()> {
    let bodies = std::mem::take(&mut *bodies.lock().map_err(|_| "the server has failed")?);
    if bodies.into_iter().eq((1..=count).map(|n| format!("{{\"n\":{n}}}"))) {
        Ok(())
    } else {
        Err("the server did not get each item once and in order".into())
    }
}

/// The journal takes one sync for each request, so this bounds their rate.
fn syncs_a_second(folder: &Path, count: u64) -> Result<f64> {
    let (mut file, start) = (File::create(folder.join("synced"))?, Instant::now());
    for _ in 0..count {
        file.write_all(&[b'\n'; 200])?;
        file.sync_data()?;
    }
    Ok(count as f64 / start.elapsed().as_secs_f64())
}
