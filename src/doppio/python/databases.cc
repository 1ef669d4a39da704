#include "doppio/formats/db/database.h"
#include "doppio/python/bindings.h"

namespace doppio::python {
namespace {

template <class Work>
auto at_path(const std::filesystem::path& path, const Work& work) {
  try {
    return work();
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

/// One pass over a database, as (key, value).
class Records {
 public:
  Records(std::filesystem::path path, std::string_view kind)
      : path_(std::move(path)),
        database_(at_path(path_, [&] { return formats::open_database(path_, formats::parse_database_kind(kind)); })),
        cursor_(at_path(path_, [&] { return database_->cursor(); })) {}

  nb::tuple next() {
    if (cursor_ && !at_path(path_, [&] { return cursor_->next(); })) cursor_.reset();
    if (!cursor_) throw nb::stop_iteration();
    return at_path(path_, [&] { return nb::make_tuple(to_bytes(cursor_->key()), to_bytes(cursor_->value())); });
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<formats::Database> database_;
  std::unique_ptr<formats::Cursor> cursor_;
};

class RecordWriter {
 public:
  RecordWriter(std::filesystem::path path, std::string_view kind)
      : path_(std::move(path)),
        writer_(at_path(path_, [&] { return formats::create_database(path_, formats::parse_database_kind(kind)); })) {}

  void put(const nb::bytes& key, const nb::bytes& value) {
    require(writer_ != nullptr, "{}: the database is closed", path_.string());
    at_path(path_, [&] { writer_->put(view_of(key), view_of(value), {}); });
  }
  void close() {
    if (const auto writer = std::move(writer_)) without_gil([&] { at_path(path_, [&] { writer->commit(); }); });
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<formats::DatabaseWriter> writer_;
};

}  // namespace

void bind_databases(nb::module_& module) {
  nb::class_<Records>(module, "Records")
      .def(nb::init<std::filesystem::path, std::string_view>())
      .def("__iter__", [](nb::object self) { return self; })
      .def("__next__", &Records::next);
  nb::class_<RecordWriter>(module, "RecordWriter")
      .def(nb::init<std::filesystem::path, std::string_view>())
      .def("put", &RecordWriter::put)
      .def("close", &RecordWriter::close);
  module.def("database_exists", [](const std::filesystem::path& path, std::string_view kind) {
    return formats::database_exists(path, formats::parse_database_kind(kind));
  });
}

}  // namespace doppio::python
