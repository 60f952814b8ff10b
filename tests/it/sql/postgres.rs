//! PostgreSQL as the reference.

use serde_json::Value;
use sluice::postgres::private::PrivatePostgres;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgConnection};
use tempfile::TempDir;

use super::generator::{COLUMNS, ZONE};
use crate::support::accessible_tempdir;

/// A locale in which letters of every script have a case. It is used only for `LC_CTYPE`, so text sorts by its bytes.
const LETTERS: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };

const FUNCTIONS: &str = "
CREATE FUNCTION attempt(query text, OUT answer text, OUT error text) AS $$
BEGIN
    EXECUTE query INTO answer;
EXCEPTION WHEN data_exception OR cardinality_violation THEN
    error := SQLERRM;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION unfolded(constant anyelement) RETURNS anyelement AS $$
BEGIN
    RETURN constant;
END $$ LANGUAGE plpgsql STABLE;

CREATE FUNCTION try_integer(written text) RETURNS integer AS $$
BEGIN
    RETURN written::integer;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$ LANGUAGE plpgsql;

CREATE FUNCTION seconds_of(length interval) RETURNS numeric AS $$
    SELECT (EXTRACT(epoch FROM length) - EXTRACT(year FROM length) * 5.25 * 86400)::numeric(200, 80)
$$ LANGUAGE sql;
";

/// A value as text, a null, or the message of an error.
pub type Answer = Result<Option<String>, String>;

pub struct Postgres {
    connection: PgConnection,
    _server: (PrivatePostgres, TempDir),
}

impl Postgres {
    pub async fn start() -> Self {
        let folder = accessible_tempdir();
        let server = PrivatePostgres::start(folder.path(), None).await.unwrap();
        let create = format!("CREATE DATABASE reference TEMPLATE template0 LC_COLLATE 'C' LC_CTYPE '{LETTERS}'");
        server.options.connect().await.unwrap().execute(AssertSqlSafe(create)).await.unwrap();
        let mut connection = server.options.clone().database("reference").connect().await.unwrap();
        let columns: String = COLUMNS.iter().map(|(name, _, kind, _)| format!(", {name} {kind}")).collect();
        let setup = format!(
            "SET TIME ZONE '{ZONE}'; SET extra_float_digits = 1; CREATE TABLE batch (k bigint{columns}); {FUNCTIONS}"
        );
        sqlx::raw_sql(AssertSqlSafe(setup)).execute(&mut connection).await.unwrap();
        Self { connection, _server: (server, folder) }
    }

    pub async fn load(&mut self, rows: &[Value]) {
        self.connection.execute("TRUNCATE batch").await.unwrap();
        let insert = sqlx::query("INSERT INTO batch SELECT * FROM jsonb_populate_recordset(NULL::batch, $1)");
        insert.bind(Value::from(rows)).execute(&mut self.connection).await.unwrap();
    }

    /// Returns the expression's value in each row.
    pub async fn values(&mut self, expression: &str) -> Vec<Answer> {
        let of_row = format!("SELECT ({expression})::text FROM batch WHERE k = ");
        self.answers("SELECT answer, error FROM batch, attempt($1 || k) ORDER BY k", &of_row).await
    }

    pub async fn result(&mut self, query: &str) -> Answer {
        self.answers("SELECT answer, error FROM attempt($1)", &format!("SELECT ({query})::text")).await.remove(0)
    }

    async fn answers(&mut self, attempts: &'static str, query: &str) -> Vec<Answer> {
        let rows = sqlx::query_as(attempts).bind(query).fetch_all(&mut self.connection).await;
        let rows: Vec<(_, Option<String>)> = rows.unwrap_or_else(|error| panic!("{query}: {error}"));
        rows.into_iter().map(|(answer, error)| error.map_or(Ok(answer), Err)).collect()
    }
}
