//! Moving frames between the engine's link and a WebSocket.

use std::convert::Infallible;
use std::pin::pin;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use js_sys::Uint8Array;
use syncline_replica::engine::{Dial, Inputs, Link};
use wasm_bindgen::JsCast;
use web_time::{Instant, SystemTime};

use crate::js::{Driver, Socket, settled};

pub async fn dial(driver: &Driver, inputs: &Inputs, mut dial: Dial) {
    let socket = driver.dial(dial.hub());
    let opened = match select(pin!(settled(socket.opened())), pin!(dial.cancelled())).await {
        Either::Left((opened, _)) => Some(opened),
        Either::Right(_) => None,
    };
    match opened {
        Some(Ok(_)) => {
            if let Some(link) = inputs.connected(dial, Instant::now()) {
                let cause = converse(driver, &link, &socket).await;
                link.close(cause, Instant::now());
            }
        }
        Some(Err(cause)) => inputs.dial_failed(dial, cause, Instant::now()),
        None => {}
    }
    socket.close();
}

/// Returns why it has ended.
async fn converse(driver: &Driver, link: &Link, socket: &Socket) -> String {
    let ended =
        link.ended().map(|error| error.map_or("the client is closed".into(), |it| it.to_string()));
    let (reading, writing) = (pin!(read(driver, link, socket)), pin!(write(link, socket)));
    let failed = select(reading, writing).map(|either| {
        let Err(cause) = either.factor_first().0;
        cause
    });
    select(pin!(ended), failed).await.factor_first().0
}

async fn read(driver: &Driver, link: &Link, socket: &Socket) -> Result<Infallible, String> {
    loop {
        link.readable().await;
        let frame = settled(socket.next()).await?.unchecked_into::<Uint8Array>().to_vec();
        let received = link.receive(frame.into(), Instant::now());
        driver.changed();
        received.map_err(|error| error.to_string())?;
    }
}

async fn write(link: &Link, socket: &Socket) -> Result<Infallible, String> {
    loop {
        let frame = link.transmit(|| (Instant::now(), SystemTime::now())).await;
        socket.send(Uint8Array::from(&*frame.map_err(|error| error.to_string())?));
    }
}
