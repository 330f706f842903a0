//! `syncline serve`.

pub mod config;
pub mod limits;
mod sign_in;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use syncline::transport::signaling::Policy;
use syncline::transport::tls::ServerTls;
use syncline::{Hub, HubBuilder, PeerId, Retention, Rules, Webhook};
use tracing::level_filters::LevelFilter;

use self::limits::{LimitOptions, above_zero};
use self::sign_in::{SignIn, SignInOptions};
use crate::admin::{Store, StoreOption};
use crate::rules::RuleCaps;
use crate::{Ending, print, read_file, stop_requested, terminal};

#[derive(Args)]
pub struct ServeOptions {
    /// Read options from this TOML file, by their names; the command line and the environment overrule it
    #[arg(long, env = "SYNCLINE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// HOST:PORT for WebSockets and HTTP, or a URL; repeat it for more. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = Hub::DEFAULT_ADDRESS)]
    listen: Vec<String>,
    #[command(flatten)]
    store: StoreOption,
    /// How long each room's history is kept: a time such as 30d, all, or none, which drops what there is
    #[arg(long, value_name = "TIME | all | none", default_value = "30d", value_parser = retention)]
    history: Retention,
    /// Decide saves by this JavaScript module; SIGHUP reads it again
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Serve an app's files from this folder, to anyone; the inspector is then at /inspector
    #[arg(long = "static", value_name = "DIR")]
    files: Option<PathBuf>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Host WebRTC signaling at /session/ID
    #[arg(long)]
    signaling: bool,
    /// Let only these two peers join and signal each other; repeat it for more pairs
    #[arg(long, value_name = "PEER:PEER", requires = "signaling", value_parser = pair)]
    signaling_allow: Vec<(PeerId, PeerId)>,
    /// off, error, warn, info, debug or trace
    #[arg(long, env = "SYNCLINE_LOG", value_name = "LEVEL", default_value = "info")]
    log: LevelFilter,
    #[command(flatten)]
    sign_in: SignInOptions,
    #[command(flatten)]
    webhooks: WebhookOptions,
    #[command(flatten)]
    caps: RuleCaps,
    #[command(flatten)]
    limits: LimitOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Webhooks")]
struct WebhookOptions {
    /// Post every accepted save to this URL; repeat it for more
    #[arg(long, value_name = "URL")]
    webhook: Vec<String>,
    /// Sign with this whsec_ secret, or with several; by default the hub makes one, which `webhook-secret` prints
    #[arg(
        long,
        env = "SYNCLINE_WEBHOOK_SECRET",
        value_name = "SECRET",
        hide_env_values = true,
        value_delimiter = ',',
        requires = "webhook"
    )]
    webhook_secret: Vec<String>,
    /// How long a webhook has to answer
    #[arg(long, value_name = "SECONDS", default_value = "15s", value_parser = above_zero, requires = "webhook")]
    webhook_timeout: Duration,
}

fn pair(text: &str) -> anyhow::Result<(PeerId, PeerId)> {
    let (one, other) = text.split_once(':').context("expected two numbers, such as 1:2")?;
    Ok((PeerId::new(one.parse()?), PeerId::new(other.parse()?)))
}

fn retention(text: &str) -> anyhow::Result<Retention> {
    match text {
        "all" => Ok(Retention::All),
        "none" => Ok(Retention::None),
        time => above_zero(time)
            .map(Retention::For)
            .map_err(|error| anyhow::anyhow!("it is not all or none, and as a time: {error}")),
    }
}

impl ServeOptions {
    fn load_rules(&self) -> anyhow::Result<Rules> {
        self.rules.as_deref().map_or_else(|| Ok(Rules::new()), |file| self.caps.load(file))
    }

    /// Anyone can fetch what is among the static files.
    fn check_secrets(&self) -> anyhow::Result<()> {
        let Some(folder) = self.files.as_ref().and_then(|folder| folder.canonicalize().ok()) else {
            return Ok(());
        };
        for file in [&self.config, &self.tls_key, &self.sign_in.keys, &self.sign_in.jwks]
            .into_iter()
            .flatten()
        {
            let is_served = file.canonicalize().is_ok_and(|file| file.starts_with(&folder));
            ensure!(
                !is_served,
                "--static would serve {} to anyone; move it out of that folder",
                file.display()
            );
        }
        Ok(())
    }

    async fn builder(&self, sign_in: Option<SignIn>) -> anyhow::Result<HubBuilder> {
        self.check_secrets()?;
        let (rules, (limits, mut timing)) = (self.load_rules()?, self.limits.settings());
        timing.token_skew = self.sign_in.token_skew;
        let mut builder = match self.store.clone().open().await? {
            Store::Folder(folder) => Hub::builder(folder),
            Store::Postgres(store) => Hub::with_store(store),
        };
        builder = builder.limits(limits).timing(timing).rules(rules).history(self.history);
        for (index, address) in self.listen.iter().enumerate() {
            builder =
                if index == 0 { builder.listen(address) } else { builder.also_listen(address) };
        }
        builder = sign_in.into_iter().fold(builder, HubBuilder::authenticator);
        builder = self.sign_in.auth_proxy.iter().fold(builder, HubBuilder::auth_proxy);
        builder = self.files.iter().fold(builder, HubBuilder::static_files);
        for url in &self.webhooks.webhook {
            let webhook = Webhook::new(url)?.timeout(self.webhooks.webhook_timeout);
            builder = builder.webhook(
                self.webhooks
                    .webhook_secret
                    .iter()
                    .try_fold(webhook, |it, secret| it.secret(secret))?,
            );
        }
        if let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) {
            let tls = ServerTls::from_pem(&read_file(chain)?, &read_file(key)?);
            builder = builder.tls(tls.context("cannot serve TLS")?);
        }
        if self.signaling {
            let pairs = self.signaling_allow.clone();
            builder = builder.signaling(if pairs.is_empty() {
                Policy::Open
            } else {
                Policy::pairs(pairs)
            });
        }
        Ok(builder)
    }

    /// Each of the rules, the keys and the provider's keys stays as it is if it cannot be read.
    async fn reload(&self, hub: &Hub, sign_in: &mut Option<SignIn>) {
        if self.rules.is_some() {
            match self.load_rules().and_then(|rules| Ok(hub.set_rules(rules)?)) {
                Ok(()) => tracing::info!("the rules are reloaded"),
                Err(error) => tracing::error!("the old rules stay: {error:#}"),
            }
        }
        if let Some(sign_in) = sign_in {
            sign_in.reload(&self.sign_in).await;
            hub.set_authenticator(sign_in.clone()).expect("it has started with one");
        }
    }
}

pub async fn run(options: Box<ServeOptions>) -> anyhow::Result<Ending> {
    terminal::start_log(options.log);
    // The usual soft limit is 1,024 files, far below the limit on connections.
    _ = rlimit::increase_nofile_limit(u64::MAX);
    #[cfg(unix)]
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    #[cfg(windows)]
    let mut hangups = tokio::signal::windows::ctrl_break()?;
    let mut sign_in = SignIn::load(&options.sign_in).await?;
    let builder = options.builder(sign_in.clone()).await?;
    let stop = stop_requested()?;
    let hub = builder.start().await?;
    hub.urls().iter().try_for_each(|url| print(format_args!("listening on {url}")))?;
    let reloads = async {
        while hangups.recv().await.is_some() {
            options.reload(&hub, &mut sign_in).await;
        }
    };
    tokio::select! {
        () = stop => {}
        () = reloads => {}
        message = hub.panicked() => anyhow::bail!("the hub has panicked: {message}"),
    }
    tracing::info!("draining");
    hub.shutdown().await;
    Ok(Ending::Done)
}
