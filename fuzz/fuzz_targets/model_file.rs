//! A model file, however altered, is refused or gives finite predictions.
//!
//! The checksum would stop nearly every change, so most are made to a sound model's parts, which
//! are then written with a valid checksum. `QOSCAST_FUZZ_MODELS` names a folder of sound models.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use qoscast::core::{Element, Store, Writer, model_file};
use qoscast::recommend::{self, Audience};
use qoscast::{Dataset, Model, Observation, Query, Run, Side, Simulation, incidents, place, plan, route};
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

static MODELS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let folder = std::env::var("QOSCAST_FUZZ_MODELS").expect("QOSCAST_FUZZ_MODELS names a folder of models");
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let files = Vec::from_iter(paths.iter().map(|path| std::fs::read(path).unwrap()));
    files.iter().for_each(|file| drop(Model::from_bytes(altered(file, &[])).unwrap()));
    for part in PARTS {
        let has = |file: &Vec<u8>| file.windows(part.len()).any(|bytes| bytes == part.as_bytes());
        assert!(files.iter().any(has), "no model has {part}");
    }
    files
});

/// Text that shows a part which only some data gives a model: a Gaussian process, a mesh, a link
/// between metrics, the forecaster of recent probes, and an incident.
const PARTS: [&str; 5] = ["model.process", "\"mesh\":true", "is_root", "live.recent", "last_seen"];

const NUMBERS: [f64; 16] = [
    0.0,
    1.0,
    2.0,
    7.0,
    99.0,
    -1.0,
    1e-40,
    65_536.0,
    4_294_967_295.0,
    1e18,
    9.223_372_036_854_775e18,
    3e38,
    -3e38,
    1e300,
    f64::INFINITY,
    f64::NAN,
];

#[derive(Arbitrary, Debug)]
enum Edit {
    /// Overwrites a byte of the finished file.
    Raw {
        at: u16,
        byte: u8,
    },
    Manifest {
        at: u8,
        number: u8,
    },
    Element {
        array: u16,
        at: u16,
        number: u8,
    },
    Fill {
        array: u16,
        number: u8,
    },
    Resize {
        array: u16,
        by: i8,
    },
    Empty {
        array: u16,
    },
    /// Changes the length of a list in an array of JSON.
    List {
        array: u16,
        at: u8,
        by: i8,
    },
}

fn pick<T>(items: &mut [T], index: impl Into<usize>) -> Option<&mut T> {
    let count = items.len().max(1);
    items.get_mut(index.into() % count)
}

fn set_number(json: &mut Value, at: usize, number: u8) {
    fn numbers<'a>(json: &'a mut Value, found: &mut Vec<&'a mut Value>) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(|item| numbers(item, found)),
            Value::Object(fields) => fields.values_mut().for_each(|field| numbers(field, found)),
            Value::Number(_) | Value::Bool(_) => found.push(json),
            _ => {}
        }
    }
    let mut found = Vec::new();
    numbers(json, &mut found);
    let number = NUMBERS[usize::from(number) % NUMBERS.len()];
    match pick(&mut found, at) {
        Some(Value::Bool(flag)) => *flag = !*flag,
        Some(value) if value.is_f64() || number < 0.0 => **value = number.into(),
        Some(value) => **value = (number as u64).into(),
        None => {}
    }
}

/// Resizes the list that comes after `skipped` others. A longer one repeats its items.
fn resize_list(json: &mut Value, skipped: &mut isize, by: i8) {
    match json {
        Value::Array(items) => {
            *skipped -= 1;
            if *skipped == -1 {
                let length = items.len().saturating_add_signed(by.into());
                *items = items.iter().cycle().take(length).cloned().collect();
            }
            items.iter_mut().for_each(|item| resize_list(item, skipped, by));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| resize_list(field, skipped, by)),
        _ => {}
    }
}

struct Array {
    name: String,
    dtype: Dtype,
    bytes: Vec<u8>,
}

impl Array {
    fn size(&self) -> usize {
        self.dtype.bitsize() / 8
    }

    /// Gives whether the array holds JSON.
    fn edit_json(&mut self, edit: impl FnOnce(&mut Value)) -> bool {
        let (Dtype::U8, Ok(mut json)) = (self.dtype, serde_json::from_slice(&self.bytes)) else {
            return false;
        };
        edit(&mut json);
        self.bytes = json.to_string().into_bytes();
        true
    }

    fn set(&mut self, at: usize, number: u8) {
        if self.edit_json(|json| set_number(json, at, number)) {
            return;
        }
        // Records are stored as integers, and some of their fields are floats.
        let as_float = self.dtype == Dtype::F32 || self.dtype == Dtype::U32 && number >= 128;
        let (number, size) = (NUMBERS[usize::from(number) % NUMBERS.len()], self.size());
        let bits = match self.dtype {
            Dtype::F16 => half::f16::from_f64(number).to_bits().into(),
            _ if as_float => (number as f32).to_bits().into(),
            _ => number as i64 as u64,
        };
        if let Some(start) = (at * size).checked_rem(self.bytes.len()) {
            self.bytes[start..start + size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
    }

    fn put<T: Element>(&self, out: &mut Writer) {
        out.put(&self.name, &bytemuck::pod_collect_to_vec::<u8, T>(&self.bytes));
    }
}

fn altered(sound: &[u8], edits: &[Edit]) -> Vec<u8> {
    let (mut manifest, _): (Value, _) = model_file::read(sound.to_vec()).unwrap();
    let tensors = SafeTensors::deserialize(sound).unwrap().tensors().into_iter();
    let mut arrays: Vec<Array> = tensors
        .map(|(name, view)| Array { name, dtype: view.dtype(), bytes: view.data().to_vec() })
        .collect();
    arrays.sort_by(|a, b| a.name.cmp(&b.name));
    for edit in edits {
        let mut change =
            |array: u16, how: &dyn Fn(&mut Array)| pick(&mut arrays, array).into_iter().for_each(how);
        match *edit {
            Edit::Raw { .. } => {}
            Edit::Manifest { at, number } => set_number(&mut manifest, at.into(), number),
            Edit::Element { array, at, number } => change(array, &|array| array.set(at.into(), number)),
            Edit::Fill { array, number } => {
                change(array, &|array| (0..64).for_each(|at| array.set(at, number)))
            }
            Edit::Resize { array, by } => change(array, &|array| {
                let length = array.bytes.len().saturating_add_signed(isize::from(by) * array.size() as isize);
                array.bytes.resize(length, 0);
            }),
            Edit::Empty { array } => change(array, &|array| array.bytes.clear()),
            Edit::List { array, at, by } => change(array, &|array| {
                array.edit_json(|json| resize_list(json, &mut at.into(), by % 3));
            }),
        }
    }
    let mut store = Store::default();
    for array in &arrays {
        let put = match array.dtype {
            Dtype::U32 => Array::put::<u32>,
            Dtype::U64 => Array::put::<u64>,
            Dtype::I64 => Array::put::<i64>,
            Dtype::F16 => Array::put::<half::f16>,
            Dtype::F32 => Array::put::<f32>,
            _ => Array::put::<u8>,
        };
        put(array, &mut store.writer());
    }
    let mut file = Vec::new();
    model_file::write(&manifest, &store, &mut file).unwrap();
    for edit in edits {
        if let Edit::Raw { at, byte } = *edit {
            *pick(&mut file, at).unwrap() = byte;
        }
    }
    file
}

fn ask(model: &Model, run: &Run) {
    model.describe();
    model.metric_names().into_iter().for_each(|name| ask_metric(&model.metric(name).unwrap(), run));
}

fn ask_metric(model: &Model, run: &Run) {
    let _ = model.incidents(&incidents::Request { all: true, ..Default::default() }, run);
    let some = |side| (0..model.entities(side).len() as u32).take(4).chain([Query::UNKNOWN]);
    let times = [0, model.present(), Query::PRESENT];
    let pairs = some(Side::User).flat_map(|user| some(Side::Service).map(move |service| (user, service)));
    let cells: Vec<Query> =
        pairs.flat_map(|(user, service)| times.map(|time| Query { user, service, time })).collect();
    if let Ok(answers) = model.predict(&cells, &[0.1, 0.9], run) {
        let all = answers.prediction.iter().chain(&answers.mean).chain(answers.quantiles.iter().flatten());
        let all = all.chain(answers.failure_rate.iter().flatten());
        all.for_each(|value| assert!(value.is_finite(), "{} predicted {value}", model.spec().name()));
    }
}

fn decide(model: &Model, run: &Run) {
    let slo = Vec::from_iter(model.metric_names().into_iter().map(|name| format!("{name}=80")));
    let _ = model.recommend(&recommend::Request::new(Audience::GroupBy("user_region".into())), run);
    let _ = model.plan(&plan::Request { budget: 3, ..Default::default() }, run);
    let _ = model.place(&place::Request { count: 2, slo: slo.clone(), ..Default::default() }, run);
    let user = model.entities(Side::User).ids.names().next().map(str::to_owned);
    let _ = model.route(&route::Request { user, slo, ..Default::default() }, run);
}

fn update(model: &Model, news: &Dataset, run: &Run) {
    if let Ok((updated, _)) = model.update(news, run) {
        ask(&updated, run);
    }
}

fn prepare() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

fuzz_target!(init: prepare(), |input: (u8, Edit, u8, Option<Edit>)| {
    let (model, first, depth, second) = input;
    let edits: Vec<Edit> = [first].into_iter().chain(second).collect();
    let Ok(model) = Model::from_bytes(altered(&MODELS[usize::from(model) % MODELS.len()], &edits)) else {
        return;
    };
    let run = &Run::default();
    ask(&model, run);
    // The rest is slow, so only some inputs go on.
    match depth % 16 {
        1 | 2 => decide(&model, run),
        3 => {
            let news = Simulation { users: 7, services: 9, rows: 12, ..Simulation::default() };
            update(&model, &news.dataset(run).unwrap(), run);
        }
        4 => {
            let (own, time) = (model.dataset(), (model.present() + 60_000).min(Observation::LATEST_TIME));
            let slower = |row: &Observation| Observation { time, value: 900.0, ..*row };
            update(&model, &own.with_rows(own.rows.iter().take(12).map(slower).collect()), run);
        }
        _ => {}
    }
});
