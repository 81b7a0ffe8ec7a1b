//! The arithmetic of the Buffer, Counter and List policies. It is done in `i128`, which no input overflows.

use muster_model::resources::{BufferRule, Counter, RoomRule, Share, State, Sums};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) replicas: i32,
    /// A bound changed the result.
    pub(super) is_limited: bool,
}

impl Target {
    fn new(replicas: i128, is_limited: bool) -> Self {
        Self { replicas: replicas.max(0).try_into().unwrap_or(i32::MAX), is_limited }
    }
}

/// One counter or list across a Fleet.
pub(super) struct Supply {
    pub(super) replicas: i32,
    pub(super) sums: Sums,
    /// What a new server brings.
    pub(super) fresh: Counter,
    /// What each removable server would take away, in removal order.
    pub(super) removable: Vec<Counter>,
}

impl Supply {
    /// `share` is what the server's status holds. One just made has no status yet, and is not in the sums:
    /// counting it as empty would order its room a second time.
    pub(super) fn add_removable(&mut self, state: State, share: Option<Counter>) {
        let share = match (share, state) {
            (Some(share), _) => share,
            (None, State::PortAllocation) => {
                self.sums.count = self.sums.count.saturating_add(self.fresh.count);
                self.sums.capacity = self.sums.capacity.saturating_add(self.fresh.capacity);
                self.fresh
            }
            (None, _) => Counter { count: 0, capacity: 0 },
        };
        self.removable.push(share);
    }
}

pub(super) fn for_buffer(rule: &BufferRule, allocated: i32) -> Target {
    let wanted = i128::from(allocated) + rule.buffer_size.map_or(0, |size| spare(size, allocated.into()));
    let bounded = wanted.max(rule.min_replicas.into()).min(rule.max_replicas.into());
    Target::new(bounded, bounded != wanted)
}

pub(super) fn for_room(rule: &RoomRule, supply: &Supply) -> Result<Target, &'static str> {
    let Supply { sums, fresh, .. } = supply;
    if matches!(rule.buffer_size, Share::Percent(_))
        && sums.allocated_count == 0
        && fresh.capacity >= rule.min_capacity
    {
        return Ok(Target::new(1, true));
    }
    let goal = Goal {
        free: spare(rule.buffer_size, sums.allocated_count),
        min: rule.min_capacity.into(),
        max: rule.max_capacity.into(),
    };
    let level =
        Level { replicas: supply.replicas.into(), capacity: sums.capacity.into(), count: sums.count.into() };
    if level.capacity <= goal.max && (level.capacity < goal.min || level.free() < goal.free) {
        goal.grow(level, *fresh)
    } else {
        Ok(goal.shrink(level, &supply.removable))
    }
}

/// How much to keep beyond what is `used`.
fn spare(size: Share, used: i64) -> i128 {
    match size {
        Share::Count(count) => count.into(),
        Share::Percent(percent) => {
            ceiling(100 * i128::from(used), (100 - percent.clamp(0, 99)).into()) - i128::from(used)
        }
    }
}

fn ceiling(amount: i128, step: i128) -> i128 {
    (amount + step - 1).div_euclid(step)
}

#[derive(Clone, Copy)]
struct Level {
    replicas: i128,
    capacity: i128,
    count: i128,
}

impl Level {
    fn free(self) -> i128 {
        self.capacity - self.count
    }

    fn without(self, server: &Counter) -> Self {
        Self {
            replicas: self.replicas - 1,
            capacity: self.capacity - i128::from(server.capacity),
            count: self.count - i128::from(server.count),
        }
    }
}

struct Goal {
    free: i128,
    min: i128,
    max: i128,
}

impl Goal {
    fn grow(&self, level: Level, fresh: Counter) -> Result<Target, &'static str> {
        if fresh.capacity <= 0 {
            return Err("has no capacity in the template, so more servers would not help");
        }
        let most = (self.max - level.capacity) / i128::from(fresh.capacity);
        if level.capacity < self.min {
            let more = ceiling(self.min - level.capacity, fresh.capacity.into());
            return Ok(Target::new((level.replicas + more.min(most)).max(1), true));
        }
        if fresh.available() <= 0 {
            return Err("starts full in the template, so more servers would not help");
        }
        let more = ceiling(self.free - level.free(), fresh.available().into());
        Ok(Target::new(level.replicas + more.min(most), more > most))
    }

    fn shrink(&self, mut level: Level, removable: &[Counter]) -> Target {
        let mut is_limited = level.capacity > self.max;
        for server in removable {
            let next = level.without(server);
            if level.capacity <= self.max {
                if level.free() <= self.free {
                    break;
                }
                is_limited =
                    level.capacity <= self.min || (next.capacity < self.min && next.free() >= self.free);
                if is_limited || next.free() < self.free {
                    break;
                }
            }
            level = next;
            is_limited = level.capacity > self.max || level.free() < self.free;
        }
        let is_held_up = level.capacity <= self.min && level.free() > self.free;
        Target::new(level.replicas.max(1), is_limited || is_held_up)
    }
}
