//! The part of ONNX's schema, `onnx.proto`, that is written here.

use prost::Message;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Element {
    Byte = 2,
    Int32 = 6,
    Int64 = 7,
    Text = 8,
    Bool = 9,
    Double = 11,
}

pub(super) enum AttributeKind {
    Integer = 2,
    Integers = 7,
    Texts = 8,
}

#[derive(Message)]
pub(super) struct ModelProto {
    #[prost(int64, tag = 1)]
    pub ir_version: i64,
    #[prost(string, tag = 2)]
    pub producer_name: String,
    #[prost(string, tag = 6)]
    pub doc_string: String,
    #[prost(message, optional, tag = 7)]
    pub graph: Option<GraphProto>,
    #[prost(message, repeated, tag = 8)]
    pub opset_import: Vec<OperatorSet>,
}

#[derive(Message)]
pub(super) struct OperatorSet {
    #[prost(string, tag = 1)]
    pub domain: String,
    #[prost(int64, tag = 2)]
    pub version: i64,
}

#[derive(Message)]
pub(super) struct GraphProto {
    #[prost(message, repeated, tag = 1)]
    pub node: Vec<NodeProto>,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(message, repeated, tag = 5)]
    pub initializer: Vec<TensorProto>,
    #[prost(message, repeated, tag = 11)]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 12)]
    pub output: Vec<ValueInfo>,
}

#[derive(Message)]
pub(super) struct NodeProto {
    #[prost(string, repeated, tag = 1)]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    pub output: Vec<String>,
    #[prost(string, tag = 4)]
    pub op_type: String,
    #[prost(message, repeated, tag = 5)]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = 7)]
    pub domain: String,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(int64, optional, tag = 3)]
    pub i: Option<i64>,
    #[prost(int64, repeated, tag = 8)]
    pub ints: Vec<i64>,
    #[prost(string, repeated, tag = 9)]
    pub strings: Vec<String>,
    #[prost(int32, tag = 20)]
    pub kind: i32,
}

#[derive(Message)]
pub(super) struct TensorProto {
    #[prost(int64, repeated, tag = 1)]
    pub dims: Vec<i64>,
    #[prost(int32, tag = 2)]
    pub data_type: i32,
    #[prost(string, repeated, tag = 6)]
    pub string_data: Vec<String>,
    #[prost(string, tag = 8)]
    pub name: String,
    /// Little-endian.
    #[prost(bytes, tag = 9)]
    pub raw_data: Vec<u8>,
}

#[derive(Message)]
pub(super) struct ValueInfo {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, optional, tag = 2)]
    kind: Option<TypeProto>,
}

#[derive(Message)]
struct TypeProto {
    #[prost(message, optional, tag = 1)]
    tensor_type: Option<TensorType>,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = 1)]
    elem_type: i32,
    #[prost(message, optional, tag = 2)]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = 1)]
    dim: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = 1)]
    dim_value: Option<i64>,
    #[prost(string, optional, tag = 2)]
    dim_param: Option<String>,
}

impl ValueInfo {
    /// Of shape [N], or [N, `width`].
    pub fn of_rows(name: &str, element: Element, width: Option<usize>) -> Self {
        let rows = Dimension { dim_value: None, dim_param: Some("N".to_owned()) };
        let width = width.map(|width| Dimension { dim_value: Some(width as i64), dim_param: None });
        let shape = Some(Shape { dim: [rows].into_iter().chain(width).collect() });
        let tensor_type = Some(TensorType { elem_type: element as i32, shape });
        Self { name: name.to_owned(), kind: Some(TypeProto { tensor_type }) }
    }
}

impl Attribute {
    pub fn integer(name: &str, value: i64) -> Self {
        Self { name: name.to_owned(), i: Some(value), kind: AttributeKind::Integer as i32, ..Self::default() }
    }

    pub fn integers(name: &str, ints: Vec<i64>) -> Self {
        Self { name: name.to_owned(), ints, kind: AttributeKind::Integers as i32, ..Self::default() }
    }

    pub fn texts(name: &str, strings: Vec<String>) -> Self {
        Self { name: name.to_owned(), strings, kind: AttributeKind::Texts as i32, ..Self::default() }
    }
}
