//! Connects the real models, databases and servers. This is where the environment is read and processes begin.

use std::sync::Arc;

use agent_core::env::EnvVar;
use agent_core::{Embedder, Faults, Model, Secret};
use agent_memory::Memories;
use agent_models::{ChatModel, ModelBuilder, ModelSettings, RemoteEmbedder};

use super::{Access, Assembler, Needs, Sources};
use crate::Error;
use crate::files::{DEFAULT, DatabaseSettings, EmbedderSettings, ModelProfile};
use crate::home::Home;
use crate::loader::Environment;

/// What a mock gets for a secret that is not set.
const MOCK_SECRET: &str = "unset-secret-of-a-mock";

impl<'a> Assembler<'a> {
    /// Starts all that is needed, provided that the project is trusted with it.
    pub(crate) async fn connect(sources: &'a Sources, needs: &Needs<'a>) -> Result<Self, Error> {
        let granted = sources.granted()?;
        if let Some(granted) = &granted {
            needs.access().require(granted)?;
        }
        let mut assembler = Self::with_stubs(sources);
        let (mut faults, mut found) = (Faults::default(), Vec::new());
        assembler.read_secrets(needs, granted.as_ref(), &mut faults);
        assembler.build_models(needs, &mut faults);
        for name in &needs.tokenizers {
            assembler
                .tokenizers
                .extend(sources.settings.tokenizer(name, &mut found).map(|it| (*name, it)));
        }
        if let Some(settings) = sources.settings.embedder.as_ref().filter(|_| needs.embedder) {
            assembler.embedder = faults.nest("embedder", assembler.build_embedder(settings).await);
        }
        assembler.open_databases(needs, &mut faults)?;
        if sources.settings.document.nest("", faults.finish(), &mut found).is_some() {
            #[cfg(feature = "mcp")]
            assembler.connect_servers(needs, &mut found).await;
        }
        if found.is_empty() {
            Ok(assembler)
        } else {
            Err(Error::Files(found.into_iter().collect()))
        }
    }

    /// Every secret that may be read is read, so that each is masked wherever it turns up.
    fn read_secrets(&mut self, needs: &Needs<'_>, granted: Option<&Access>, faults: &mut Faults) {
        let Sources { given, settings, .. } = self.sources;
        let may_read = |name: &str| granted.is_none_or(|granted| granted.variables.contains(name));
        for (name, variable) in
            settings.secrets.iter().filter(|(name, _)| !given.secrets.contains_key(*name))
        {
            let secret = match variable
                .read_with(|name| may_read(name).then(|| (given.environment)(name))?)
            {
                missing @ Err(_) if needs.placeholders.contains_key(name) => {
                    faults.check(format!("secrets.{name}"), missing)
                }
                Err(_) => needs.mock_placeholders.contains(name).then(|| Secret::new(MOCK_SECRET)),
                Ok(secret) => Some(secret),
            };
            self.secrets.extend(secret.map(|secret| (name.clone(), secret)));
        }
    }

    fn build_models(&mut self, needs: &Needs<'_>, faults: &mut Faults) {
        let Sources { given, settings, .. } = self.sources;
        for (name, profile) in settings.models.iter().filter(|(name, _)| {
            needs.models.contains(name.as_str()) && !given.models.contains_key(*name)
        }) {
            let model = match profile {
                ModelProfile::Served(settings) => self
                    .served::<ChatModel>(settings)
                    .build()
                    .map(|model| Arc::new(model) as Arc<dyn Model>),
                ModelProfile::Mock(settings) => settings.build(),
            };
            self.models.extend(
                faults
                    .nest(format_args!("models.{name}"), model)
                    .map(|model| (name.clone(), model)),
            );
        }
    }

    fn served<T>(&self, settings: &ModelSettings) -> ModelBuilder<T> {
        let given = &self.sources.given;
        let environment = Arc::clone(&given.environment);
        ModelBuilder::from(settings.clone())
            .environment(move |name| environment(name))
            .client(given.client.clone().unwrap_or_default())
    }

    async fn build_embedder(
        &self,
        settings: &EmbedderSettings,
    ) -> Result<Arc<dyn Embedder>, Faults> {
        match settings {
            EmbedderSettings::Served(settings) => {
                Ok(Arc::new(self.served::<RemoteEmbedder>(settings).build()?))
            }
            #[cfg(feature = "local-embedder")]
            EmbedderSettings::Local(local) => {
                let loaded = match &local.folder {
                    Some(folder) => {
                        agent_models::LocalEmbedder::from_folder(
                            self.sources.given.folder.join(folder),
                        )
                        .await
                    }
                    None => agent_models::LocalEmbedder::from_hub().await,
                };
                Ok(Arc::new(
                    loaded.map_err(|error| Faults::one("", agent_core::error_chain(&error)))?,
                ))
            }
            #[cfg(not(feature = "local-embedder"))]
            EmbedderSettings::Local(_) => {
                Err(Faults::one("provider", crate::files::not_built_in("local-embedder")))
            }
        }
    }

    fn open_databases(&mut self, needs: &Needs<'_>, faults: &mut Faults) -> Result<(), Error> {
        let Sources { given, settings, home, remote_database, .. } = self.sources;
        for name in
            needs.databases.iter().copied().filter(|name| !given.databases.contains_key(*name))
        {
            let opened = match settings.databases.get(name) {
                None => Ok(Memories::sqlite(home.database()?)),
                Some(settings) => open_database(settings, home, &given.environment),
            };
            if let Some(mut memories) = faults.nest(format_args!("databases.{name}"), opened) {
                if let Some(remote_agents) = remote_database.as_ref().filter(|_| name == DEFAULT) {
                    remote_agents.reuse(&memories);
                }
                if let Some(embedder) = &self.embedder {
                    memories = memories.with_embedder(Arc::clone(embedder));
                }
                self.databases.insert(name.to_owned(), memories);
            }
        }
        Ok(())
    }

    #[cfg(feature = "mcp")]
    async fn connect_servers(&mut self, needs: &Needs<'a>, found: &mut Vec<crate::Diagnostic>) {
        let mut variables = agent_core::Variables::default();
        for (name, value) in self.variables() {
            variables.set(name, value.clone());
        }
        for (name, secret) in &self.secrets {
            variables.set_secret(name, secret.clone());
        }
        let mut starting = Vec::new();
        for &(file, declared) in &needs.servers {
            let crate::files::Source::Mcp(settings) = &declared.source else { continue };
            let toolset = self.server(file, settings).and_then(|server| {
                server.toolset(&variables).map_err(|error| Faults::one("", error))
            });
            // A server that is down has logged a warning. Only its own tools are missing.
            if let Some(toolset) = file.document.nest(&declared.field, toolset, found) {
                starting.push(
                    async move { (file, toolset.tools().await.unwrap_or_default(), toolset) },
                );
            }
        }
        let mut names = std::collections::HashSet::new();
        for (file, tools, toolset) in futures_util::future::join_all(starting).await {
            let tools = Vec::from_iter(
                tools.into_iter().map(|tool| Arc::new(tool) as Arc<dyn agent_core::Tool>),
            );
            for name in tools.iter().map(|tool| tool.definition().name.clone()) {
                if file.tools.has(&name) || !names.insert((file.key(), name.clone())) {
                    tracing::warn!(
                        "{} has two tools called `{name}`, and gets the first: give a server a `prefix`",
                        file.key()
                    );
                }
            }
            let served = super::assembler::McpConnection { toolset: Arc::new(toolset), tools };
            self.servers.entry(file.key()).or_default().push(served);
        }
    }
}

/// The caller has checked that the project is trusted with it.
pub(crate) fn open_database(
    settings: &DatabaseSettings,
    home: &Home,
    environment: &Environment,
) -> Result<Memories, Faults> {
    match settings {
        DatabaseSettings::Sqlite(path) => Ok(Memories::sqlite(home.project().join(path))),
        DatabaseSettings::Postgres(url) => postgres(url),
        DatabaseSettings::PostgresEnv(variable) => EnvVar::new(variable)
            .and_then(|variable| variable.read_with(&**environment))
            .map_err(|error| Faults::one("postgres_env", error))
            .and_then(|url| postgres(url.expose())),
    }
}

#[cfg(feature = "postgres")]
fn postgres(url: &str) -> Result<Memories, Faults> {
    Memories::postgres(url)
}

#[cfg(not(feature = "postgres"))]
fn postgres(_: &str) -> Result<Memories, Faults> {
    Err(Faults::one("", crate::files::not_built_in("postgres")))
}
