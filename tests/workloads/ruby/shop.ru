# A Rack application that searches a catalogue and renders it. PEER names a file for stackprof.
require "erb"
require "json"
require "rack"

class Catalogue
  WORDS = %w[red green tea cup pot large small iron clay glass].freeze

  def initialize
    @items = Array.new(300) { |n| { id: n, name: WORDS.rotate(n).first(n % 4 + 2).join(" ") } }
  end

  def score(item, terms) = terms.sum { |term| item[:name].scan(term).size }
  def search(query) = @items.sort_by { |item| -score(item, query.split) }.first(30)
end

class Shop
  ERB.new(<<~PAGE).def_method(self, "render(items)")
    <ul><% items.each do |item| %><li><%= ERB::Util.h(item[:name]) %></li><% end %></ul>
    <script><%= JSON.generate(items) %></script>
  PAGE

  def initialize = @catalogue = Catalogue.new

  def call(env)
    page = render(@catalogue.search(Rack::Request.new(env).params.fetch("q", "")))
    [200, { "content-type" => "text/html" }, [page]]
  end
end

if ENV["PEER"]
  require "stackprof"
  StackProf.start(mode: :cpu, interval: 1000)
  at_exit do
    StackProf.stop
    own = StackProf.results[:frames].values.map { |frame| "#{frame[:samples]} #{frame[:name]}\n" }
    File.write(ENV["PEER"], own.join)
  end
end

use Rack::ETag
use Rack::Deflater
run Shop.new
