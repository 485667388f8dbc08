//! Which files are taken for a store, and what happens when they are lost.

use super::*;

#[test]
fn only_a_store_of_a_known_format_opens() {
    let (store, folder) = new_store();
    let file = |name: &str, sql: &str| {
        let path = folder.path().join(name);
        Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        path
    };
    let text = folder.path().join("text");
    std::fs::write(&text, "user,service,rtt\n".repeat(20)).unwrap();
    let unversioned = file("unversioned", &format!("PRAGMA application_id = {APPLICATION_ID}"));
    for path in
        [text, file("empty", ""), file("other", "CREATE TABLE t (a)"), unversioned, folder.path().into()]
    {
        assert_says(Store::open(&path), "not a qoscast store");
    }
    assert!(Store::open(store.path()).is_ok());
    assert_says(Store::open(&file("store", "PRAGMA user_version = 3")), "newer");
}

#[test]
fn one_server_at_a_time_claims_a_store() {
    let (store, _folder) = new_store();
    let first = claim(store.path()).unwrap();
    assert_says(claim(store.path()), "another server");
    assert!(Store::open(store.path()).is_ok() && Store::create(store.path()).is_ok());
    drop(first);
    assert!(claim(store.path()).is_ok());
}

#[cfg(unix)]
#[test]
fn a_store_that_is_deleted_replaced_or_truncated_is_lost() {
    let damages: [fn(&Path); 3] = [
        |path| std::fs::remove_file(path).unwrap(),
        |path| {
            let copy = path.with_extension("copy");
            std::fs::copy(path, &copy).and_then(|_| std::fs::rename(copy, path)).unwrap();
        },
        |path| File::create(path).map(drop).unwrap(),
    ];
    for (damage, file) in damages.iter().flat_map(|damage| [(damage, "store"), (damage, "store-wal")]) {
        let (mut store, folder) = new_store();
        store.add(None, &[row("a", "x", 5, 1.0)], &[]);
        damage(&folder.path().join(file));
        assert_says(store.edit(&[retire("a", 5)]), "deleted, replaced or truncated");
        assert!(store.is_lost());
    }
}

#[test]
fn a_checkpoint_is_no_damage() {
    let (mut store, folder) = new_store();
    let length = |name| folder.path().join(name).metadata().unwrap().len();
    assert_eq!(Store::size(store.path()), length("store") + length("store-wal"));
    store.ask(|db| db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")).unwrap();
    assert_eq!(length("store-wal"), 0);
    assert!(store.check_intact().is_ok());
}
