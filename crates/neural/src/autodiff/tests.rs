use super::{Matrix, matrix};
use crate::testing::{Function, assert_close, gradients, random};

#[test]
fn every_gradient_matches_finite_differences() {
    let functions: &[(&str, Function)] = &[
        ("relu", &|x| x[0].clone().relu()),
        ("leaky_relu", &|x| x[0].clone().leaky_relu(0.2)),
        ("clamp", &|x| x[0].clone().clamp(0.5)),
        ("exp", &|x| x[0].clone().exp()),
        ("sqrt", &|x| (x[0].clone() + 2.0).sqrt()),
        ("tanh", &|x| x[0].clone().tanh()),
        ("log_sigmoid", &|x| (x[0].clone() * 3.0).log_sigmoid()),
        ("square", &|x| x[0].clone().square()),
        ("abs", &|x| x[0].clone().abs()),
        ("softmax", &|x| x[0].clone().softmax()),
        ("an input used twice", &|x| x[0].clone() * x[0].clone().exp() - x[0].clone()),
        ("a single row", &|x| x[0].clone() * x[1].rows([1]) + x[1].rows([0])),
        ("a single column", &|x| x[0].clone() / (x[1].columns(2, 1) + 3.0) - x[1].columns(0, 1)),
        ("a single number", &|x| x[0].clone() * x[1].columns(1, 1).rows([2])),
        ("matmul", &|x| x[0].clone().matmul(x[1].clone().transpose())),
        ("repeated", &|x| x[0].repeated(2).with_columns(6)),
        ("side_by_side", &|x| Matrix::side_by_side([x[0].columns(1, 2), x[1].clone(), x[0].clone()])),
        ("stacked", &|x| Matrix::stacked([x[0].rows([2]), x[1].clone()])),
        ("row_sums", &|x| x[0].clone().row_sums()),
        ("sum_of_fields", &|x| x[0].sum_of_fields(2)),
    ];
    let inputs = [random(1, 3, 4), random(2, 3, 4)];
    for (name, function) in functions {
        let (_, found) = gradients(&inputs, function);
        assert!(found.iter().any(|gradient| gradient.abs() > 0.01), "{name}");
        for (index, found) in found.into_iter().enumerate() {
            let [above, below] = [1e-3, -1e-3].map(|nudge| {
                let mut inputs = inputs.clone();
                inputs[index / 12].values_mut()[index % 12] += nudge;
                gradients(&inputs, function).0
            });
            let expected = (above - below) / 2e-3;
            assert!((found - expected).abs() < 3e-3, "{name} {index}: {found} is not {expected}");
        }
    }
}

#[test]
fn operations_give_their_values() {
    let x = || matrix(vec![1.0, -2.0, 3.0, 0.0], 2);
    let cases: [(Matrix, &[f32]); 9] = [
        (x().matmul(x()), &[-5.0, -2.0, 3.0, -6.0]),
        (x() + matrix(vec![10.0, 20.0], 2), &[11.0, 18.0, 13.0, 20.0]),
        (x() / matrix(vec![2.0, 3.0], 1), &[0.5, -1.0, 1.0, 0.0]),
        (x().rows([1]) * matrix(vec![2.0], 1), &[6.0, 0.0]),
        (x().transpose().row_sums(), &[4.0, -2.0]),
        (Matrix::stacked([x().columns(1, 1), x().row_sums()]), &[-2.0, 0.0, -1.0, 3.0]),
        ((x() * 100.0).softmax(), &[1.0, 0.0, 1.0, 0.0]),
        (x().tanh(), &[0.761_594, -0.964_028, 0.995_055, 0.0]),
        ((x() * 100.0).log_sigmoid(), &[0.0, -200.0, 0.0, -std::f32::consts::LN_2]),
    ];
    cases.iter().for_each(|(found, expected)| assert_close(found.values(), expected, 1e-5));
}

#[test]
fn a_product_in_parts_is_the_whole_product() {
    let (left, right) = (random(1, 300, 200), random(2, 200, 100));
    let expected = qoscast_numeric::affine(left.values(), right.values(), &[0.0; 100]);
    assert_close(Matrix::constant(left).matmul(Matrix::constant(right)).values(), &expected, 1e-4);
}
