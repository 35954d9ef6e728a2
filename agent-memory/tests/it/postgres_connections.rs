//! TLS, poolers and schemas, on the servers that `.ci/services/postgres.sh` starts.

use std::env;

use agent_core::error_chain;
use agent_memory::store::PostgresStore;
use agent_memory::{Memories, Scope, conformance};

use crate::postgres::{connect, empty, failure, server};
use crate::support::{add, ana, found};

fn variable(name: &str) -> String {
    env::var(format!("AGENT_MEMORY_{name}")).expect(name)
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Encrypted,
    Plain,
    /// With an error that names the remedy.
    Untrusted,
    Refused,
}

/// `query` names files by their place in the folder of certificates, as `sslrootcert=./ca.pem`.
async fn verdict(server: &str, host: &str, query: &str) -> Verdict {
    let name = format!("tls{}", fastrand::u64(..));
    let query = query.replace("./", &format!("{}/", variable("POSTGRES_CERTIFICATES")));
    let url =
        format!("{}?application_name={name}&schema=tls&{query}", server.replace("127.0.0.1", host));
    let memories = Memories::postgres(url.trim_end_matches('&')).unwrap();
    if let Err(error) = memories.get(&ana(), Scope::Agent, "id").await {
        assert!(!error.is_transient(), "{}", error_chain(&error));
        let names_remedy = error.to_string().contains("certificate was not accepted");
        return if names_remedy { Verdict::Untrusted } else { Verdict::Refused };
    }
    let admin = server.replace("certified", "postgres");
    let is_encrypted = format!(
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{name}'"
    );
    // The server that takes only TLS can have made no other connection.
    if admin == variable("POSTGRES_SELF_SIGNED_URL")
        || connect(&admin).await.query_one(&is_encrypted, &[]).await.unwrap().get(0)
    {
        return Verdict::Encrypted;
    }
    Verdict::Plain
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_named_mode_means_what_it_does_to_libpq() {
    use Verdict::*;
    let servers = ["URL", "SELF_SIGNED_URL", "X509_V1_URL"];
    let [main, self_signed, v1] = &servers.map(|name| variable(&format!("POSTGRES_{name}")));
    let (address, name) = ("127.0.0.1", "localhost");
    let cases = [
        (main, address, "sslmode=disable", Plain),
        (main, address, "sslmode=allow", Plain),
        (main, address, "sslmode=prefer", Encrypted),
        (main, address, "sslmode=prefer&sslrootcert=./other.pem", Plain),
        (main, name, "sslmode=require", Encrypted),
        (main, name, "sslmode=require&sslrootcert=./ca.pem", Encrypted),
        (main, address, "sslmode=require&sslrootcert=./other.pem", Untrusted),
        (main, name, "sslmode=verify-ca&sslrootcert=./ca.pem", Encrypted),
        (main, address, "sslmode=verify-ca&sslrootcert=./other.pem", Untrusted),
        (main, address, "sslmode=verify-ca", Untrusted),
        (main, address, "sslmode=verify-full&sslrootcert=./ca.pem", Encrypted),
        (main, name, "sslmode=verify-full&sslrootcert=./ca.pem", Untrusted),
        (main, address, "sslmode=verify-full", Untrusted),
        (main, address, "sslmode=prefer&sslrootcert=system", Untrusted),
        (self_signed, name, "sslmode=disable", Refused),
        (self_signed, name, "sslmode=allow", Encrypted),
        (self_signed, name, "sslmode=verify-full&sslrootcert=./self-signed.pem", Encrypted),
        (self_signed, address, "sslmode=verify-full&sslrootcert=./self-signed.pem", Untrusted),
        (self_signed, address, "sslmode=verify-ca&sslrootcert=./self-signed.pem", Encrypted),
        (self_signed, name, "sslmode=verify-ca&sslrootcert=./ca.pem", Untrusted),
        (v1, address, "sslmode=require", Encrypted),
        (v1, name, "sslmode=verify-full&sslrootcert=./ca.pem", Encrypted),
        (v1, address, "sslmode=verify-full&sslrootcert=./ca.pem", Untrusted),
        (v1, name, "sslmode=verify-ca&sslrootcert=./other.pem", Untrusted),
        // With no mode, a certificate is checked in full.
        (main, address, "", Plain),
        (main, address, "sslrootcert=./ca.pem", Encrypted),
        (main, name, "sslrootcert=./ca.pem", Untrusted),
    ];
    for (server, host, query, expected) in cases {
        assert_eq!(verdict(server, host, query).await, expected, "{host} {query}");
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_client_is_known_by_its_certificate() {
    let role = "DO $$ BEGIN CREATE ROLE certified LOGIN SUPERUSER; EXCEPTION WHEN duplicate_object THEN END $$";
    connect(&server()).await.batch_execute(role).await.unwrap();
    let server = server().replace("//postgres", "//certified");
    let trust = "sslmode=verify-full&sslrootcert=./ca.pem";
    let identity = format!("{trust}&sslcert=./client.pem&sslkey=./client.key");
    assert_eq!(verdict(&server, "127.0.0.1", &identity).await, Verdict::Encrypted);
    assert_eq!(verdict(&server, "127.0.0.1", trust).await, Verdict::Refused);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn conforms_through_a_pooler_in_transaction_mode() {
    connect(&server()).await.batch_execute("DROP SCHEMA IF EXISTS pooled CASCADE").await.unwrap();
    let url = format!("{}?schema=pooled", variable("PGBOUNCER_URL"));
    conformance::check(PostgresStore::builder(&url).build().unwrap()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn what_a_pooler_refuses_is_explained() {
    let url = variable("PGBOUNCER_URL");
    let cases = [
        (format!("{url}?options=-csearch_path%3Dpooled"), "schema=NAME"),
        (url.replace('@', "hunter2@"), "check the user, password"),
    ];
    for (url, remedy) in cases {
        let message = failure(&Memories::postgres(&url).unwrap()).await;
        assert!(message.contains(remedy), "{message}");
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_schema_of_any_name_is_made_and_kept_apart() {
    let (url, name) = (empty("on_the_path").await, "It's \"a\"; Schema, é");
    let quoted = format!("\"{}\"", name.replace('"', "\"\""));
    let admin = connect(&server()).await;
    admin.batch_execute(&format!("DROP SCHEMA IF EXISTS {quoted} CASCADE")).await.unwrap();
    add(&Memories::postgres(&url).unwrap(), ["green tea"]).await;
    let named = PostgresStore::builder(&format!("{url}&schema=overruled")).schema(name);
    add(&Memories::new(named.build().unwrap()), ["black tea"]).await;

    let by_url = format!("{}?schema=It's%20%22a%22;%20Schema,%20%C3%A9", server());
    assert_eq!(found(&Memories::postgres(&by_url).unwrap(), "tea").await, ["black tea"]);
    assert_eq!(found(&Memories::postgres(&url).unwrap(), "tea").await, ["green tea"]);
    let count = format!("SELECT count(*) FROM {quoted}.agent_memory_entries");
    assert_eq!(admin.query_one(&count, &[]).await.unwrap().get::<_, i64>(0), 1);
}

#[test]
fn a_schema_that_the_server_would_cut_short_is_refused() {
    for name in ["", "a\0b", &"é".repeat(32)] {
        let refused = PostgresStore::builder("postgres://app@localhost/app").schema(name).build();
        assert!(refused.unwrap_err().to_string().starts_with("schema: "));
    }
}
