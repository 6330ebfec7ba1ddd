//! The calls that the table marks as refused. Each names itself and leaves the check incomplete.

include!(concat!(env!("OUT_DIR"), "/refused.rs"));
