//! The same plugin as a shared library. It is a target of its own, because linked-in plugins cannot each
//! export the entry point.

ndkeep_plugin::export_plugin!(ndkeep_hdf5::Hdf5);
