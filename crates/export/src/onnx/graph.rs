//! Building a graph by writing formulas: each operation on a [`Tensor`] adds a node.

use std::{cell::RefCell, collections::HashMap, ops};

use levelset_model::lanes::Affine;
use prost::Message;

use super::proto::{Attribute, Element, GraphProto, ModelProto, NodeProto, OperatorSet, TensorProto, ValueInfo};

/// The first that compares text, and the file version that came with it.
const OPSET: i64 = 19;
const IR_VERSION: i64 = 9;
const ML_DOMAIN: &str = "ai.onnx.ml";
const ML_OPSET: i64 = 2;

/// Starts the names of the graph's own tensors.
pub(super) const OWN: &str = "_ls";

#[derive(Default)]
pub(super) struct Graph {
    proto: RefCell<GraphProto>,
    names: RefCell<Vec<String>>,
    inputs: RefCell<Vec<(usize, Element)>>,
    /// Of the inputs that have a vector for each row.
    lengths: RefCell<HashMap<usize, usize>>,
}

/// Mostly a value for each row. A constant has one value, which ONNX spreads over the rows.
#[derive(Clone, Copy)]
pub(super) struct Tensor<'g> {
    pub graph: &'g Graph,
    id: usize,
}

/// A tensor, or a number that becomes a constant.
pub(super) trait Operand<'g>: Copy {
    fn within(self, graph: &'g Graph) -> Tensor<'g>;
}

impl<'g> Operand<'g> for Tensor<'g> {
    fn within(self, _: &'g Graph) -> Tensor<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn within(self, graph: &'g Graph) -> Tensor<'g> {
        graph.doubles(&[self])
    }
}

impl Graph {
    fn tensor(&self, name: Option<&str>) -> Tensor<'_> {
        let mut names = self.names.borrow_mut();
        let id = names.len();
        names.push(name.map_or_else(|| format!("{OWN}{id}"), str::to_owned));
        Tensor { graph: self, id }
    }

    pub fn input(&self, name: &str, element: Element) -> Tensor<'_> {
        let tensor = self.tensor(Some(name));
        self.inputs.borrow_mut().push((tensor.id, element));
        tensor
    }

    /// An input of shape [N, length].
    pub fn vectors(&self, name: &str, length: usize) -> Tensor<'_> {
        let tensor = self.input(name, Element::Double);
        self.lengths.borrow_mut().insert(tensor.id, length);
        tensor
    }

    /// None for an input of single values.
    pub fn length(&self, input: Tensor) -> Option<usize> {
        self.lengths.borrow().get(&input.id).copied()
    }

    pub fn inputs(&self) -> Vec<(Tensor<'_>, Element)> {
        self.inputs.borrow().iter().map(|&(id, element)| (Tensor { graph: self, id }, element)).collect()
    }

    pub fn output(&self, name: &str, value: Tensor, element: Element, width: Option<usize>) {
        let (input, output) = (vec![value.name()], vec![name.to_owned()]);
        let mut proto = self.proto.borrow_mut();
        proto.node.push(NodeProto { input, output, op_type: "Identity".to_owned(), ..NodeProto::default() });
        proto.output.push(ValueInfo::of_rows(name, element, width));
    }

    /// If `build` gives nothing, all that it added is taken out again.
    pub fn attempt<T>(&self, build: impl FnOnce() -> Option<T>) -> Option<T> {
        let (nodes, constants) = (self.proto.borrow().node.len(), self.proto.borrow().initializer.len());
        let inputs = self.inputs.borrow().len();
        let built = build();
        if built.is_none() {
            self.proto.borrow_mut().node.truncate(nodes);
            self.proto.borrow_mut().initializer.truncate(constants);
            self.inputs.borrow_mut().truncate(inputs);
        }
        built
    }

    fn initializer(&self, element: Element, shape: &[usize], values: TensorProto) -> Tensor<'_> {
        let (tensor, dims) = (self.tensor(None), shape.iter().map(|&length| length as i64).collect());
        let proto = TensorProto { name: tensor.name(), dims, data_type: element as i32, ..values };
        self.proto.borrow_mut().initializer.push(proto);
        tensor
    }

    pub fn constant(&self, element: Element, shape: &[usize], raw_data: Vec<u8>) -> Tensor<'_> {
        self.initializer(element, shape, TensorProto { raw_data, ..TensorProto::default() })
    }

    pub fn doubles(&self, values: &[f64]) -> Tensor<'_> {
        self.constant(Element::Double, &[values.len()], values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn matrix(&self, rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Tensor<'_> {
        let bytes = (0..rows * columns).flat_map(|at| entry(at / columns, at % columns).to_le_bytes());
        self.constant(Element::Double, &[rows, columns], bytes.collect())
    }

    /// From K tensors of shape [N] to one of [N, K].
    pub fn stack<'g>(&'g self, columns: impl IntoIterator<Item = Tensor<'g>>) -> Tensor<'g> {
        self.node(
            "Concat",
            &Vec::from_iter(columns.into_iter().map(Tensor::as_column)),
            vec![Attribute::integer("axis", 1)],
        )
    }

    pub fn integers(&self, values: &[i32]) -> Tensor<'_> {
        self.constant(Element::Int32, &[values.len()], values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn text(&self, value: &str) -> Tensor<'_> {
        self.initializer(
            Element::Text,
            &[1],
            TensorProto { string_data: vec![value.to_owned()], ..TensorProto::default() },
        )
    }

    fn last_axis(&self) -> Tensor<'_> {
        self.constant(Element::Int64, &[1], (-1i64).to_le_bytes().into())
    }

    pub fn node(&self, operator: &str, inputs: &[Tensor], attribute: Vec<Attribute>) -> Tensor<'_> {
        let (result, input) = (self.tensor(None), inputs.iter().map(|input| input.name()).collect());
        let domain = if operator == "LabelEncoder" { ML_DOMAIN } else { "" }.to_owned();
        let node = NodeProto { input, output: vec![result.name()], op_type: operator.to_owned(), attribute, domain };
        self.proto.borrow_mut().node.push(node);
        result
    }

    pub fn encode(&self, doc_string: String) -> Vec<u8> {
        let describe =
            |(tensor, element): (Tensor, Element)| ValueInfo::of_rows(&tensor.name(), element, self.length(tensor));
        let input = self.inputs().into_iter().map(describe).collect();
        let graph = Some(GraphProto { name: "levelset".to_owned(), input, ..self.proto.take() });
        let set = |(domain, version): (&str, i64)| OperatorSet { domain: domain.to_owned(), version };
        let opset_import = [("", OPSET), (ML_DOMAIN, ML_OPSET)].map(set).into();
        let producer_name = "levelset".to_owned();
        ModelProto { ir_version: IR_VERSION, producer_name, doc_string, graph, opset_import }.encode_to_vec()
    }
}

impl<'g> Tensor<'g> {
    pub fn name(self) -> String {
        self.graph.names.borrow()[self.id].clone()
    }

    /// An operator of one operand, such as `Exp`.
    pub fn map(self, operator: &str) -> Self {
        self.graph.node(operator, &[self], Vec::new())
    }

    /// An operator of two, such as `Less`.
    pub fn with(self, operator: &str, other: impl Operand<'g>) -> Self {
        self.graph.node(operator, &[self, other.within(self.graph)], Vec::new())
    }

    /// For truth values: `then` where they hold.
    pub fn choose(self, then: impl Operand<'g>, otherwise: impl Operand<'g>) -> Self {
        self.graph.node("Where", &[self, then.within(self.graph), otherwise.within(self.graph)], Vec::new())
    }

    pub fn cast(self, element: Element) -> Self {
        self.graph.node("Cast", &[self], vec![Attribute::integer("to", element as i64)])
    }

    pub fn is_null(self) -> Self {
        self.map("IsNaN")
    }

    /// NaN becomes the lower end.
    pub fn clamp(self, (least, most): (f64, f64)) -> Self {
        let raised = self.with("Greater", least).choose(self, least);
        raised.with("Less", most).choose(raised, most)
    }

    /// From [N] to [N, 1].
    pub fn as_column(self) -> Self {
        self.with("Unsqueeze", self.graph.last_axis())
    }

    /// From [N, K] to [N].
    pub fn row_sums(self) -> Self {
        self.graph.node("ReduceSum", &[self, self.graph.last_axis()], vec![Attribute::integer("keepdims", 0)])
    }

    /// From [N, K] to these of its columns.
    pub fn columns(self, chosen: impl IntoIterator<Item = usize>) -> Self {
        let chosen = self.graph.integers(&Vec::from_iter(chosen.into_iter().map(|at| at as i32)));
        self.graph.node("Gather", &[self, chosen], vec![Attribute::integer("axis", 1)])
    }

    /// From [N, K] to one of its columns, as [N].
    pub fn column(self, at: usize) -> Self {
        self.columns([at]).with("Squeeze", self.graph.last_axis())
    }

    /// Each row through a map.
    pub fn affine(self, map: &Affine) -> Self {
        let weights = self
            .graph
            .matrix(map.inputs(), map.offsets.len(), |input, output| map.weights[output * map.inputs() + input]);
        self.with("MatMul", weights) + self.graph.doubles(&map.offsets)
    }

    /// How many of the rising `edges` are at or under each value, as `Int32`.
    pub fn bucket(self, edges: &[f64]) -> Self {
        if edges.is_empty() {
            return self.graph.integers(&[0]);
        }
        self.as_column().with("GreaterOrEqual", self.graph.doubles(edges)).cast(Element::Int32).row_sums()
    }

    /// Each text's number, as `Int64`.
    pub fn look_up(self, numbers: impl IntoIterator<Item = (String, i64)>, otherwise: i64) -> Self {
        let (keys, values) = numbers.into_iter().unzip();
        let attributes = vec![
            Attribute::texts("keys_strings", keys),
            Attribute::integers("values_int64s", values),
            Attribute::integer("default_int64", otherwise),
        ];
        self.graph.node("LabelEncoder", &[self], attributes)
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident),*) => {$(
        impl<'g, O: Operand<'g>> ops::$operator<O> for Tensor<'g> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.with(stringify!($operator), other)
            }
        }

        impl<'g> ops::$operator<Tensor<'g>> for f64 {
            type Output = Tensor<'g>;

            fn $method(self, other: Tensor<'g>) -> Tensor<'g> {
                self.within(other.graph).with(stringify!($operator), other)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);
