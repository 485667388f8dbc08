//! Reverse-mode automatic differentiation of matrices.

mod elementwise;
mod structure;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::array::Array;

/// Passes an operation's gradient on to its inputs.
type Backward = Box<dyn FnOnce(Array)>;

#[derive(Default)]
struct Node {
    inputs: Vec<Rc<Node>>,
    /// Absent from a parameter, which keeps its gradient.
    backward: Cell<Option<Backward>>,
    gradient: RefCell<Option<Array>>,
    /// How many operations have yet to add to the gradient, during the backward pass.
    waiting: Cell<usize>,
}

/// Where the gradient of one input goes: nowhere for a constant.
#[derive(Clone)]
pub struct Slot(Option<Rc<Node>>);

impl Slot {
    /// The gradient is worked out only if it is needed.
    pub fn add(&self, gradient: impl FnOnce() -> Array) {
        let Some(node) = &self.0 else { return };
        let sum = match node.gradient.take() {
            Some(sum) => sum.zip(&gradient(), |sum, part| sum + part),
            None => gradient(),
        };
        node.gradient.replace(Some(sum));
    }
}

/// A matrix that remembers how it came from parameters, if it did.
#[derive(Clone)]
pub struct Matrix {
    pub array: Array,
    slot: Slot,
}

/// A constant.
pub fn matrix(values: Vec<f32>, columns: usize) -> Matrix {
    Matrix::constant(Array::new(values, columns))
}

impl Matrix {
    pub fn constant(array: Array) -> Self {
        Self { array, slot: Slot(None) }
    }

    pub fn parameter(array: Array) -> Self {
        Self { array, slot: Slot(Some(Rc::default())) }
    }

    /// The same numbers as a constant.
    pub fn detached(&self) -> Self {
        Self::constant(self.array.clone())
    }

    pub fn dims(&self) -> [usize; 2] {
        self.array.dims()
    }

    pub fn values(&self) -> &[f32] {
        self.array.values()
    }

    pub fn into_parts(self) -> (Array, Slot) {
        (self.array, self.slot)
    }

    /// The `output` of an operation. `backward` takes its gradient, and adds to those of the `inputs`.
    pub fn operation<Slots: AsRef<[Slot]> + 'static>(
        inputs: Slots,
        output: Array,
        backward: impl FnOnce(Array, Slots) + 'static,
    ) -> Self {
        let nodes = Vec::from_iter(inputs.as_ref().iter().filter_map(|slot| slot.0.clone()));
        if nodes.is_empty() {
            return Self::constant(output);
        }
        let backward = Cell::new(Some(Box::new(move |gradient| backward(gradient, inputs)) as Backward));
        Self { array: output, slot: Slot(Some(Rc::new(Node { inputs: nodes, backward, ..Node::default() }))) }
    }

    /// Leaves with each parameter its gradient of the mean of these numbers.
    pub fn differentiate_mean(self) {
        let Some(root) = &self.slot.0 else { return };
        let mut unvisited = vec![root];
        while let Some(node) = unvisited.pop() {
            for input in &node.inputs {
                if input.waiting.replace(input.waiting.get() + 1) == 0 {
                    unvisited.push(input);
                }
            }
        }
        let share = 1.0 / self.values().len() as f32;
        self.slot.add(|| Array::zeros(self.dims()).map(|_| share));
        let mut complete = vec![root];
        while let Some(node) = complete.pop() {
            if let Some(backward) = node.backward.take() {
                backward(node.gradient.take().expect("every operation adds to each of its inputs"));
            }
            complete.extend(
                node.inputs.iter().filter(|input| input.waiting.replace(input.waiting.get() - 1) == 1),
            );
        }
    }

    /// A parameter's gradient, if the last differentiation reached it.
    pub fn take_gradient(&self) -> Option<Array> {
        self.slot.0.as_ref()?.gradient.take()
    }
}
