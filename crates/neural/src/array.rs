//! The way between burn's tensors and plain slices.

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::flex::FlexTensor;
use burn::backend::{Autodiff, Flex};
use burn::tensor::{Tensor, TensorData};

/// A tensor that may take part in automatic differentiation.
pub type Matrix = Tensor<2>;

/// The numbers of a matrix, row by row. Clones share them until one is written to.
#[derive(Clone, Debug)]
pub struct Array(FlexTensor);

impl Array {
    pub fn new(values: Vec<f32>, columns: usize) -> Self {
        let shape = [values.len() / columns, columns];
        Self(FlexTensor::from_data(TensorData::new(values, shape)))
    }

    pub fn of(matrix: Matrix) -> Self {
        Self::packed(matrix.inner().try_into_primitive::<Flex>().expect("every tensor is on the CPU"))
    }

    fn packed(tensor: FlexTensor) -> Self {
        Self(tensor.to_contiguous())
    }

    pub fn matrix(&self) -> Matrix {
        Tensor::from_primitive::<Flex>(self.0.clone())
    }

    pub fn columns(&self) -> usize {
        self.0.layout().shape()[1]
    }

    pub fn values(&self) -> &[f32] {
        self.0.storage()
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        self.0.storage_mut()
    }

    /// The given rows, one after the other.
    pub fn gather(&self, rows: &[u32]) -> Vec<f32> {
        let (values, columns) = (self.values(), self.columns());
        let mut gathered = Vec::with_capacity(rows.len() * columns);
        for &row in rows {
            gathered.extend_from_slice(&values[row as usize * columns..][..columns]);
        }
        gathered
    }
}

/// A constant.
pub fn matrix(values: Vec<f32>, columns: usize) -> Matrix {
    Array::new(values, columns).matrix()
}

type Derivative<const N: usize> = Arc<dyn Fn(Array) -> [Array; N] + Send + Sync>;

struct Fused<const N: usize>(Derivative<N>);

impl<const N: usize> std::fmt::Debug for Fused<N> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Fused")
    }
}

impl<const N: usize> Backward<Flex, N> for Fused<N> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let of_inputs = self.0(Array::packed(gradients.consume::<Flex>(&ops.node)));
        for (input, gradient) in ops.parents.into_iter().zip(of_inputs) {
            if let Some(input) = input {
                gradients.register::<Flex>(input.id, gradient.0);
            }
        }
    }
}

/// Enters an `output` that was computed on slices into burn's tape. `derivative` turns its
/// gradient into those of the `inputs`.
pub fn fused<const N: usize>(inputs: [Matrix; N], output: Array, derivative: Derivative<N>) -> Matrix {
    if !inputs.iter().any(Matrix::is_tracked) {
        return output.matrix();
    }
    let nodes = inputs.map(|input| {
        input.autodiff().try_into_primitive::<Autodiff<Flex>>().expect("every tensor is on the CPU").node()
    });
    let output = Fused(derivative).prepare::<NoCheckpointing>(nodes).compute_bound().stateless(output.0);
    Tensor::from_primitive::<Autodiff<Flex>>(output)
}
