//! A TCP relay on loopback, which plays the network between Sluice and another server.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub enum RelayState {
    Open,
    Cut,
    /// Connections are accepted, and then nothing moves.
    Stuck,
}

#[derive(Clone)]
struct Route {
    target: String,
    state: RelayState,
    /// Goes up each time that the open connections are silenced.
    generation: u32,
}

pub struct Relay {
    pub address: String,
    route: watch::Sender<Route>,
}

impl Relay {
    pub async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let route = watch::Sender::new(Route { target: target.to_owned(), state: RelayState::Open, generation: 0 });
        let (address, watched) = (listener.local_addr().unwrap().to_string(), route.subscribe());
        tokio::spawn(async move {
            while let Ok((inbound, _)) = listener.accept().await {
                tokio::spawn(forward(inbound, watched.clone()));
            }
        });
        Self { address, route }
    }

    pub fn set(&self, state: RelayState) {
        self.route.send_modify(|route| route.state = state);
    }

    /// Stops the open connections for good without telling either side, as a firewall does. New ones work.
    pub fn silence_connections(&self) {
        self.route.send_modify(|route| route.generation += 1);
    }

    /// Sends new connections to another server.
    pub fn redirect(&self, target: &str) {
        self.route.send_modify(|route| target.clone_into(&mut route.target));
    }
}

async fn forward(mut inbound: TcpStream, mut route: watch::Receiver<Route>) -> Option<()> {
    let Route { target, generation, .. } = route.borrow().clone();
    let mut outbound = TcpStream::connect(target).await.ok()?;
    inbound.set_nodelay(true).and(outbound.set_nodelay(true)).ok()?;
    let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut inbound, &mut outbound));
    let may_move = |route: &Route| route.state != RelayState::Stuck && route.generation == generation;
    while route.wait_for(may_move).await.ok()?.state == RelayState::Open {
        tokio::select! {
            biased;
            _ = route.changed() => {}
            _ = &mut copying => break,
        }
    }
    Some(())
}
