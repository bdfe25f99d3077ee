use super::*;

#[test]
fn cranelift_reads_back_every_record() {
    let mut context = Context::for_function(probe::function());
    install(&probe::code(), &mut context).unwrap();
    assert!(context.func == probe::function());
    assert!(probe::arrived(context.compiled_code().unwrap()));
}

/// As if a release had added or dropped a field, anywhere.
#[test]
fn a_shifted_layout_is_noticed() {
    let entry = cache_entry(&probe::code(), &probe::function());
    assert!(reads_probe(&entry));
    for at in 0..entry.len() {
        let (mut shorter, mut longer) = (entry.clone(), entry.clone());
        shorter.remove(at);
        longer.insert(at, 0);
        assert!(!reads_probe(&shorter), "byte {at} can go");
        assert!(!reads_probe(&longer), "a byte can come before byte {at}");
    }
}

#[cfg(cranelift_137)]
#[test]
fn a_stencil_holds_every_record() {
    let func = probe::function();
    let stencil = convert(&probe::code(), &func).unwrap();
    assert!(probe::arrived(&stencil.apply_params(&func.params)));
}
