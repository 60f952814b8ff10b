//! The few fields of the Spark Connect protocol that Sluice uses. Generating them all would need `protoc` to build.

use prost::Message;

#[derive(Clone, Message)]
pub struct User {
    #[prost(string, tag = 1)]
    pub id: String,
}

/// Defines a request message. Every request starts with the same two fields.
macro_rules! request {
    ($name:ident { $($field:tt)* }) => {
        #[derive(Message)]
        pub struct $name {
            #[prost(string, tag = 1)]
            pub session: String,
            #[prost(message, required, tag = 2)]
            pub user: User,
            $($field)*
        }
    };
}

request!(ExecutePlan { #[prost(message, required, tag = 3)] pub plan: Plan });
request!(Config { #[prost(message, required, tag = 3)] pub operation: Operation });
request!(Interrupt { #[prost(int32, tag = 4)] pub kind: i32 });
request!(ReleaseSession {});

pub const INTERRUPT_ALL: i32 = 1;

#[derive(Message)]
pub struct Plan {
    #[prost(message, required, tag = 1)]
    pub root: Relation,
}

#[derive(Message)]
pub struct Relation {
    #[prost(message, required, tag = 10)]
    pub sql: Sql,
}

#[derive(Message)]
pub struct Sql {
    #[prost(string, tag = 1)]
    pub query: String,
}

#[derive(Message)]
pub struct Operation {
    #[prost(message, required, tag = 1)]
    pub set: Set,
}

#[derive(Message)]
pub struct Set {
    #[prost(message, repeated, tag = 1)]
    pub pairs: Vec<Pair>,
}

#[derive(Message)]
pub struct Pair {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

/// One message of the response stream of `ExecutePlan`.
#[derive(Message)]
pub struct Executed {
    #[prost(message, optional, tag = 2)]
    pub batch: Option<ArrowBatch>,
}

#[derive(Message)]
pub struct ArrowBatch {
    #[prost(int64, tag = 1)]
    pub rows: i64,
    #[prost(bytes = "vec", tag = 2)]
    pub data: Vec<u8>,
}
