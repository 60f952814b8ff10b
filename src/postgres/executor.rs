//! Lets sqlx's queries run on a [`Connection`] and on the [`Database`].

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt};
use sqlx::postgres::{PgRow, PgStatement, PgTypeInfo};
use sqlx::{Either, Execute, Executor, Postgres, SqlStr};

use super::connection::ResultItem;
use super::{Connection, Database};

macro_rules! impl_executor {
    ($target:ty) => {
        impl<'c> Executor<'c> for $target {
            type Database = Postgres;

            fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<ResultItem>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Postgres>,
            {
                self.run(query).map_ok(|items| futures::stream::iter(items).map(Ok)).try_flatten_stream().boxed()
            }

            fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Postgres>,
            {
                self.run(query).map_ok(|items| items.into_iter().find_map(Either::right)).boxed()
            }

            fn prepare_with<'e>(self, _: SqlStr, _: &'e [PgTypeInfo]) -> BoxFuture<'e, sqlx::Result<PgStatement>>
            where
                'c: 'e,
            {
                only_runs_statements()
            }

            fn describe<'e>(self, _: SqlStr) -> BoxFuture<'e, sqlx::Result<sqlx::Describe<Postgres>>>
            where
                'c: 'e,
            {
                only_runs_statements()
            }
        }
    };
}

impl_executor!(&'c mut Connection);
impl_executor!(&'c Database);

fn only_runs_statements<'e, T>() -> BoxFuture<'e, sqlx::Result<T>> {
    async { Err(sqlx::Error::Protocol("statements are prepared only as they are run".to_owned())) }.boxed()
}
