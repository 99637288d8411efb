//! Rewrites that make arithmetic depend on values alone, not on the types that a warehouse stored them in.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::{
    common::{
        DFSchema, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    functions::math::expr_fn::nanvl,
    logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, cast, expr::ScalarFunction, lit},
};

const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Rewrites one node, whose operands have been rewritten already.
pub(crate) fn by_value(node: Expr, columns: &DFSchema) -> Result<Transformed<Expr>> {
    let retyped = |operand: Expr, wanted: &dyn Fn(&DataType) -> Option<DataType>| -> Result<Expr> {
        Ok(match wanted(&operand.get_type(columns)?) {
            Some(data_type) => cast(operand, data_type),
            None => operand,
        })
    };
    let compared = |operand: Box<Expr>| nan_as_null(*operand, columns);
    Ok(Transformed::yes(match node {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            use Operator::*;
            let [left, right] = match op {
                // `clicks / views` is a ratio. Integers would lose its fraction, and decimals all but four places.
                Divide => [retyped(*left, &exact_as_double)?, retyped(*right, &decimal_as_double)?],
                Plus | Minus | Multiply | Modulo
                    if left.get_type(columns)?.is_integer() && right.get_type(columns)?.is_integer() =>
                {
                    [retyped(*left, &widened)?, retyped(*right, &widened)?]
                }
                // A date would drop the hours that are added to it.
                Plus | Minus if has_hours(&left, columns)? || has_hours(&right, columns)? => {
                    [retyped(*left, &date_as_time)?, retyped(*right, &date_as_time)?]
                }
                BitwiseAnd | BitwiseOr | BitwiseXor | BitwiseShiftLeft | BitwiseShiftRight => {
                    [retyped(*left, &whole_as_integer)?, retyped(*right, &whole_as_integer)?]
                }
                Eq | NotEq | Lt | LtEq | Gt | GtEq => [compared(left)?, compared(right)?],
                _ => [*left, *right],
            };
            binary_expr(left, op, right)
        }
        Expr::Between(Between { expr, negated, low, high }) => {
            let [expr, low, high] = [compared(expr)?, compared(low)?, compared(high)?].map(Box::new);
            Expr::Between(Between::new(expr, negated, low, high))
        }
        Expr::Negative(operand) => Expr::Negative(Box::new(retyped(*operand, &widened)?)),
        Expr::ScalarFunction(call) => {
            let wanted: fn(&DataType) -> Option<DataType> = match call.name() {
                // It has a way of its own for decimals, with other digits.
                "log" => decimal_as_double,
                // A column of nothing but nulls has no type, and these need one.
                "date_part" | "date_trunc" | "date_bin" | "to_char" | "to_local_time" => null_as_time,
                // Such as `substr`, which takes no decimal for a position.
                _ if Expr::ScalarFunction(call.clone()).get_type(columns).is_err() => whole_as_integer,
                _ => |_| None,
            };
            let args = call.args.into_iter().map(|argument| retyped(argument, &wanted)).collect::<Result<_>>()?;
            Expr::ScalarFunction(ScalarFunction::new_udf(call.func, args))
        }
        other => return Ok(Transformed::no(other)),
    }))
}

fn exact_as_double(data_type: &DataType) -> Option<DataType> {
    (data_type.is_integer() || data_type.is_decimal()).then_some(DataType::Float64)
}

fn decimal_as_double(data_type: &DataType) -> Option<DataType> {
    data_type.is_decimal().then_some(DataType::Float64)
}

/// Whether it is an interval that may have part of a day.
fn has_hours(operand: &Expr, columns: &DFSchema) -> Result<bool> {
    Ok(match operand {
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(interval)), _) => interval.nanoseconds != 0,
        other => matches!(other.get_type(columns)?, DataType::Interval(_)),
    })
}

fn date_as_time(data_type: &DataType) -> Option<DataType> {
    matches!(data_type, DataType::Date32 | DataType::Date64).then_some(TIMESTAMP)
}

fn null_as_time(data_type: &DataType) -> Option<DataType> {
    data_type.is_null().then_some(TIMESTAMP)
}

fn whole_as_integer(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    matches!(data_type, Decimal32(_, 0) | Decimal64(_, 0) | Decimal128(_, 0) | Decimal256(_, 0)).then_some(Int64)
}

/// Narrow and unsigned integers would wrap around in silence.
fn widened(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Int64 => None,
        DataType::UInt64 => Some(DataType::Decimal128(20, 0)),
        other => other.is_integer().then_some(DataType::Int64),
    }
}

/// Arrow ranks NaN above or below all numbers by its sign, which for 0/0 differs between processors.
/// Columns come without NaN, so only a division or a function is likely to bring one.
fn nan_as_null(operand: Expr, columns: &DFSchema) -> Result<Expr> {
    let can_give_nan = |node: &Expr| {
        Ok(matches!(
            node,
            Expr::ScalarFunction(_) | Expr::BinaryExpr(BinaryExpr { op: Operator::Divide | Operator::Modulo, .. })
        ))
    };
    let data_type = operand.get_type(columns)?;
    Ok(if data_type.is_floating() && operand.exists(can_give_nan)? {
        nanvl(operand, lit(ScalarValue::try_from(&data_type)?))
    } else {
        operand
    })
}
