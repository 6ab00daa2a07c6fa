# tour.rb CASE SECONDS: spends that much CPU time under calls that the tests know. Before and after,
# it says so and waits for a line of input, or its end.
require "zlib"

def spin(turns = 20_000)
  sum = 0
  while (turns -= 1) > 0 do sum ^= turns * 3 end # the hot line
  witness if $witnessed
  sum
end

# Writes each distinct backtrace of spin's caller, root first.
def witness
  lines = caller_locations(2).reverse.map { |at| [at.label, at.path, at.lineno].join("|") }
  $witnessed[lines] ||= !puts(lines.join(";"))
end

def repeat(clock = Process::CLOCK_THREAD_CPUTIME_ID)
  deadline = Process.clock_gettime(clock) + SECONDS
  yield while Process.clock_gettime(clock) < deadline
end

module Trade
  module Greeting
    def greet = spin
  end

  class Shop
    include Greeting
    @opened = @closed = 0

    def self.open = new.größe_λ
    def größe_λ = greet
    def heavy = spin(60_000)
    def light = spin
    define_method(:made) { spin }
  end

  def self.begin = Shop.open
end

class Price
  def <=>(_other) = spin & 0
end

class Tour
  def split
    shop = Trade::Shop.new
    repeat do
      shop.heavy # the heavy call
      shop.light
    end
  end

  def names
    nameless = Class.new { def hidden = spin }.new
    repeat { Trade.begin + nameless.hidden + Trade::Shop.new.made }
  end

  def blocks = repeat { { a: 1 }.each_pair { [Price.new, Price.new].sort! } }

  def rescues
    repeat do
      catch(:out) { { a: 1 }.each_key { raise "no" } }
    rescue RuntimeError
      spin
    end
  end

  def descend(depth) = depth.zero? ? spin(200_000) : descend(depth - 1)
  def deep = repeat { descend(500) }
  def too_deep = repeat { descend(3000) }

  def squeeze
    text = Random.new(1).bytes(100_000).unpack1("H*")
    repeat { Zlib::Deflate.deflate(text) }
  end

  def threads = [Thread.new { squeeze }, Thread.new { split }].each(&:join)
  def ractors = Ractor.new { Tour.new.count }.then { |it| it.respond_to?(:value) ? it.value : it.take }
  def count = repeat { 100_000.times { nil } }
  def produce = loop { Fiber.yield(spin(100_000)) }

  def fibers
    all = Array.new(20) { Fiber.new { produce } }
    repeat { all.each(&:resume) && spin(1_000_000) }
  end

  # Short calls from C and back, so that many samples meet a run as it begins or ends.
  def ping = { a: 1 }.each_value { pong }
  def pong = { a: 1 }.each_key { nil }

  def bridge = repeat { Bridge.cross { 1000.times { ping } } }

  # C methods that C code calls: an extension's, and the C library's.
  def relays
    words = Array.new(100) { |number| ["tea" * 3000 + number.to_s] }
    repeat { Bridge.relay { spin } && words.sort }
  end

  # Each worker gives the same addresses to other names.
  def forks
    4.times do |number|
      reader, writer = IO.pipe
      fork do
        self.class.class_eval("def worker_#{number} = spin(100_000)", "worker_#{number}.rb")
        repeat { send("worker_#{number}") }
        writer.puts
        $stdin.read
      end
      reader.gets
    end
  end

  # Classes come and go, and the objects that stay are moved.
  def churn
    number = 0
    repeat do
      name = "Kind#{number += 1}"
      eval("class ::#{name}; def run#{number} = spin(100_000); end", nil, "kind#{number}.rb")
      Object.const_get(name).new.send("run#{number}")
      Object.send(:remove_const, name)
      (number % 50).zero? ? GC.compact : (number % 10).zero? && GC.start
    end
  end

  def nap = sleep

  def sleepers
    other = Thread.new { nap }
    Thread.pass until other.stop?
    puts "asleep"
    nap
  end
end

$stdout.sync = true
$witnessed = {} if ENV["WITNESS"]
SECONDS = Float(ARGV[1])
require ENV["BRIDGE"] if ENV["BRIDGE"]
require "stackprof" if ENV["STACKPROF"]
puts "ready"
$stdin.gets
if ENV["STACKPROF"]
  report = StackProf.run(mode: :cpu, interval: 1000) { Tour.new.send(ARGV[0]) }
  report[:frames].each_value { |frame| puts "#{frame[:total_samples]} #{frame[:name]}" }
else
  Tour.new.send(ARGV[0])
end
puts "done"
$stdin.gets
