import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_kerneldoctor.diagnosis.parsing.symbols import short_name
from jupyter_kerneldoctor.model import Culprit
from tests.diagnosis.examples import verdict

NAMES = {
    "dgemm_": "dgemm_",
    "void csr_matvec<int, double>(int, int const*) [clone .cold]": "csr_matvec",
    "a::(anonymous namespace)::B<c<d> >::run(int) const": "a::B::run",
    "a::B::~B()": "a::B::~B",
    "a::name[abi:cxx11](int)": "a::name",
    "std::vector<int> const& a::get<int>(int)": "a::get",
    "char *a::get<int>(int)": "a::get",
    "void (*a::handler<int>(int))(int)": "a::handler",
    "decltype ({parm#1}->size()) a::size<b>(b*)": "a::size",
    "void a::run<(3>2), void (*)(int)>(int)": "a::run",
    "non-virtual thunk to a::B::run()": "a::B::run",
    "a::run(int) const::Local::step()": "a::run::Local::step",
    "a::Op::operator()(int)": "a::Op::operator()",
    "void a::Op<int>::operator()<float>(float) const": "a::Op::operator()",
    "a::Row::operator[](unsigned long)": "a::Row::operator[]",
    "operator<<(std::ostream&, a::B const&)": "operator<<",
    "a::Log& a::Log::operator<< <int>(int const&)": "a::Log::operator<<",
    "std::istream& std::operator>><char>(std::istream&, char&)": "std::operator>>",
    "bool a::operator< <int>(a::B<int>, a::B<int>)": "a::operator<",
    "a::Ptr<b>::operator->() const": "a::Ptr::operator->",
    "a::Ptr<b>::operator*() const": "a::Ptr::operator*",
    "a::Ptr<b>::operator bool() const": "a::Ptr::operator bool",
    "a::B::operator unsigned long() const": "a::B::operator unsigned long",
    "operator new(unsigned long)": "operator new",
    "operator delete[](void*)": "operator delete[]",
    "a::operator_table::call_operator(int)": "a::operator_table::call_operator",
    "a::run(int)::{lambda(long)#2}::operator()(long) const": "a::run",
    "a::run(int)::$_0::operator()() const": "a::run",
    "a::run(int)::'lambda'(long)::operator()(long) const": "a::run",
    "void a::each<b::run()::{lambda(int)#1}>(b::run()::{lambda(int)#1})": "a::each",
    "pairwise_sum.constprop.0": "pairwise_sum",
    "solve._omp_fn.1.cold": "solve",
    "polars::run::h0123456789abcdef": "polars::run",
    "polars::run::h0123456789abcdef.llvm.123": "polars::run",
    "polars::run::{{closure}}::h0123456789abcdef": "polars::run",
    "polars::run::<fn() -> u8>::{closure#0}": "polars::run",
    "<alloc::vec::Vec<T> as core::ops::Drop>::drop": "alloc::vec::Vec::drop",
    "<[u8] as core::fmt::Debug>::fmt": "fmt",
    "core::slice::<impl [T]>::sort": "core::slice::sort",
    "main.(*Server).Run": "main.(*Server).Run",
    "-[NSWindow initWithFrame:]": "-[NSWindow initWithFrame:]",
    "<unknown": "unknown",
    "": "",
}


@pytest.mark.parametrize(("symbol", "name"), NAMES.items())
def test_a_name_is_shortened_once_and_for_all(symbol, name):
    assert short_name(symbol) == name
    assert short_name(name) == name


@given(st.sampled_from(list(NAMES)), st.integers(0, 80), st.text("<>(){}: *&a", max_size=8))
def test_a_damaged_name_still_gives_something(symbol, cut, junk):
    damaged = symbol[:cut] + junk
    assert bool(short_name(damaged)) == bool(damaged)


def test_a_summary_keeps_the_operator():
    culprit = Culprit("a", "1.0", "/x/a.so", "a::Op::operator()")
    assert verdict("exit: SIGSEGV", culprit=culprit).summary.endswith("in a::Op::operator().")
