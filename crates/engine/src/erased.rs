//! Any statistic and any partial result, for messages whose type does not say which.

use std::{any::Any, sync::Arc};

use bytes::Bytes;
use levelset_methods::{Block, Encoder, Statistic, StatisticVisitor, visit_statistics};
use levelset_model::RoundTables;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

pub(crate) struct AnyStatistic(pub Box<dyn DynStatistic>);

pub(crate) struct AnyPartial(Box<dyn DynPartial>);

pub(crate) trait DynStatistic: Send + Sync {
    fn encode(&self) -> (&'static str, Encoded);
    fn empty(&self, encoder: &Encoder) -> AnyPartial;
    fn update(&self, partial: &mut AnyPartial, encoder: &Encoder, rounds: &[Arc<RoundTables>], block: &mut Block);
}

trait DynPartial: Any + Send {
    fn encode(&self) -> (&'static str, Encoded);
    fn merge(&mut self, other: AnyPartial);
}

struct Partial<S: Statistic>(S::Partial);

pub(crate) struct Encoded(Bytes);

impl Encoded {
    fn of(value: &impl Serialize) -> Self {
        Self(rmp_serde::to_vec(value).expect("plain data serialises").into())
    }
}

impl<S: Statistic> DynStatistic for S {
    fn encode(&self) -> (&'static str, Encoded) {
        (S::NAME, Encoded::of(self))
    }

    fn empty(&self, encoder: &Encoder) -> AnyPartial {
        AnyPartial(Box::new(Partial::<S>(Statistic::empty(self, encoder))))
    }

    fn update(&self, partial: &mut AnyPartial, encoder: &Encoder, rounds: &[Arc<RoundTables>], block: &mut Block) {
        let partial: &mut dyn Any = &mut *partial.0;
        let Partial::<S>(partial) = partial.downcast_mut().expect("a partial result belongs to its statistic");
        if self.uses(block.fold()) {
            Statistic::update(self, partial, encoder, block.after(rounds));
        }
    }
}

impl<S: Statistic> DynPartial for Partial<S> {
    fn encode(&self) -> (&'static str, Encoded) {
        (S::NAME, Encoded::of(&self.0))
    }

    fn merge(&mut self, other: AnyPartial) {
        S::merge(&mut self.0, other.into_inner::<S>());
    }
}

impl AnyStatistic {
    pub fn of(statistic: impl Statistic) -> Self {
        Self(Box::new(statistic))
    }
}

impl AnyPartial {
    pub fn merge(&mut self, other: AnyPartial) {
        self.0.merge(other);
    }

    pub fn into_inner<S: Statistic>(self) -> S::Partial {
        let partial: Box<dyn Any> = self.0;
        partial.downcast::<Partial<S>>().expect("a partial result belongs to its statistic").0
    }
}

type Decode<T> = fn(&[u8]) -> Result<T, rmp_serde::decode::Error>;
type DecodeBoth = (Decode<AnyStatistic>, Decode<AnyPartial>);

/// Finds the functions that decode the statistic of some name, and its partial results.
struct Decoders<'a>(&'a str, Option<DecodeBoth>);

impl StatisticVisitor for Decoders<'_> {
    fn visit<S: Statistic>(&mut self) {
        if S::NAME == self.0 {
            self.1 = Some((
                |bytes| rmp_serde::from_slice::<S>(bytes).map(AnyStatistic::of),
                |bytes| rmp_serde::from_slice(bytes).map(|partial| AnyPartial(Box::new(Partial::<S>(partial)))),
            ));
        }
    }
}

fn decode<'de, D: Deserializer<'de>, T>(deserializer: D, choose: fn(DecodeBoth) -> Decode<T>) -> Result<T, D::Error> {
    let (name, bytes) = <(&str, &[u8])>::deserialize(deserializer)?;
    let mut decoders = Decoders(name, None);
    visit_statistics(&mut decoders);
    let found = decoders.1.ok_or_else(|| D::Error::custom(format!("there is no statistic {name}")))?;
    choose(found)(bytes).map_err(D::Error::custom)
}

impl Serialize for Encoded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl Serialize for AnyStatistic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.encode().serialize(serializer)
    }
}

impl Serialize for AnyPartial {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.encode().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AnyStatistic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode(deserializer, |decoders| decoders.0)
    }
}

impl<'de> Deserialize<'de> for AnyPartial {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode(deserializer, |decoders| decoders.1)
    }
}
