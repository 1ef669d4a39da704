#include "doppio/exec/run_plan.h"

#include <list>
#include <thread>

#include "doppio/base/finally.h"
#include "doppio/base/interrupt.h"
#include "doppio/op/blob_lock.h"

namespace doppio {
namespace {

constexpr int64_t kMostThreads = 4096;

/// How many threads the step may start at once, at any depth.
int64_t count_threads(const StepDef& step) {
  int64_t in_steps = 0;
  int64_t in_reports = 0;
  for (const StepDef& substep : step.substeps) {
    const int64_t inner = count_threads(substep);
    if (substep.every_ms) {
      in_reports += 1 + inner;
    } else {
      in_steps = step.concurrent ? in_steps + step.instances * (1 + inner) : std::max(in_steps, inner);
    }
    require(in_steps + in_reports <= kMostThreads, "step \"{}\" asks for more than {} threads", step.name,
            kMostThreads);
  }
  return in_steps + in_reports;
}

/// Threads that end together: when one fails, or their starter is interrupted, the others are cancelled.
class Crew {
 public:
  Crew() = default;
  ~Crew() { cancelled_ = true; }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  void start(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    try {
      threads_.emplace_back([this, work = std::move(work)] { serve(work); });
    } catch (const std::system_error& error) {
      fail("cannot start thread {} of a step: {}", threads_.size() + 1, error.what());
    }
    ++running_;
  }

  void finish() {
    std::unique_lock lock(mutex_);
    wait_interruptibly(changed_, lock, [&] { return running_ == 0; });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void serve(const std::function<void()>& work) {
    const CancelScope scope(cancelled_);
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    if (failure && !cancelled_.exchange(true)) failure_ = failure;
    --running_;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> cancelled_ = false;
  std::exception_ptr failure_;
  int64_t running_ = 0;
  std::vector<std::jthread> threads_;  // last, so that they are joined first
};

/// A plan's nets on one workspace. Steps that name the same net share it, and so its operators' state.
class Nets {
 public:
  Nets(const PlanDef& plan, Workspace& workspace) : plan_(plan), workspace_(workspace) {}

  const PlanDef& plan() const { return plan_; }
  Workspace& workspace() const { return workspace_; }

  Net& built(const std::string& name) {
    if (const auto found = built_.find(name); found != built_.end()) return found->second;
    const auto count = std::ranges::count(plan_.nets, name, &NetDef::name);
    require(count == 1, "the plan has {} nets called \"{}\"", count, name);
    return built_.try_emplace(name, *std::ranges::find(plan_.nets, name, &NetDef::name), workspace_).first->second;
  }

 private:
  const PlanDef& plan_;
  Workspace& workspace_;
  std::map<std::string, Net> built_;
};

class BuiltStep {
 public:
  BuiltStep(const StepDef& step, Nets& nets) : step_(step), around_(nets) {
    if (!step.own_workspace) build(nets);
  }

  void run() const {
    if (!step_.own_workspace) return run_with_reports();
    Workspace inner(&around_.workspace());
    Nets nets(around_.plan(), inner);
    BuiltStep instance(step_, nets);
    instance.build(nets);
    instance.run_with_reports();
  }

 private:
  void build(Nets& nets) {
    for (const std::string& name : step_.nets) nets_.push_back(&nets.built(name));
    // Reports come last, since they read what the others make.
    for (const bool reports : {false, true}) {
      for (const StepDef& substep : step_.substeps) {
        if (substep.every_ms.has_value() == reports) (reports ? reports_ : substeps_).emplace_back(substep, nets);
      }
    }
    require(nets_.empty() || substeps_.empty(), "step \"{}\" has both nets and substeps", step_.name);
    if (step_.stop_blob.empty()) return;
    stop_ = nets.workspace().find(step_.stop_blob);
    require(stop_ != nullptr, "step \"{}\": its stop blob \"{}\" does not exist", step_.name, step_.stop_blob);
  }

  bool should_stop() const {
    poll_interrupt();
    if (stop_ == nullptr) return false;
    const std::scoped_lock lock(*around_.workspace().surroundings().lock);
    if (stop_->empty()) return false;
    require(
        stop_->holds_tensor() && stop_->stored_tensor().dtype() == DType::Bool && stop_->stored_tensor().count() == 1,
        "step \"{}\": its stop blob \"{}\" must be one bool, got {}", step_.name, step_.stop_blob, *stop_);
    return stop_->stored_tensor().to_vector<bool>()[0];
  }

  /// Returns whether the step goes on.
  bool iterate() const {
    if (step_.concurrent && !substeps_.empty()) {
      Crew crew;
      for (int64_t i = 0; i < step_.instances; ++i) {
        for (const BuiltStep& substep : substeps_) crew.start([&substep] { substep.run(); });
      }
      crew.finish();
      return !should_stop();
    }
    const auto stops_after = [&](auto& part) { return part.run(), should_stop(); };
    return std::ranges::none_of(substeps_, stops_after) &&
           std::ranges::none_of(nets_, [&](Net* net) { return stops_after(*net); });
  }

  void loop() const {
    for (int64_t done = 0; done < step_.iterations && iterate();) {
      ++done;
      poll_interrupt();
    }
  }

  void run_with_reports() const {
    if (reports_.empty()) return loop();
    std::mutex mutex;
    std::condition_variable changed;
    bool ended = false;
    const auto has_ended_after = [&](std::chrono::milliseconds interval) {
      std::unique_lock lock(mutex);
      return wait_interruptibly(changed, lock, [&] { return ended; }, std::chrono::steady_clock::now() + interval);
    };
    Crew crew;
    crew.start([&] {
      loop();
      const std::scoped_lock lock(mutex);
      ended = true;
      changed.notify_all();
    });
    for (const BuiltStep& report : reports_) {
      crew.start([&] {
        const std::chrono::milliseconds interval(std::clamp<int64_t>(*report.step_.every_ms, 0, INT32_MAX));
        while (!has_ended_after(interval)) report.run();
        report.run();
      });
    }
    crew.finish();
  }

  const StepDef& step_;
  Nets& around_;
  std::vector<Net*> nets_;
  std::list<BuiltStep> substeps_;
  std::list<BuiltStep> reports_;
  std::shared_ptr<Blob> stop_;
};

}  // namespace

void run_plan(const PlanDef& plan, Workspace& workspace) {
  std::ranges::for_each(plan.steps, count_threads);
  Nets nets(plan, workspace);
  // A step may read blobs that only running the one before it makes, as Load does with load_all.
  for (const StepDef& step : plan.steps) BuiltStep(step, nets).run();
}

}  // namespace doppio
